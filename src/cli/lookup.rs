//! Finds the workflow and the steps that a person means by a name, for `history` and `reset-budget`.

use std::collections::BTreeSet;

use anyhow::bail;

use super::client::{Clients, Remote, all_pages, call};
use super::failures::print_attempts;
use super::output::Output;
use crate::domain::NodeKey;
use crate::domain::fleet::{Search, fold};
use crate::proto;

const MATCHES_READ: i32 = 500;
const MATCHES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Lookup {
    /// The workflow's id, or a pod's name; or a part of either, of a step's path or of a host's name
    #[arg(value_name = "WORKFLOW")]
    name: String,
    /// One step's full path; default: every step that matches
    node: Option<String>,
    /// The workflow's namespace; default: search all that the token allows
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    pub remote: Remote,
}

/// Steps of one workflow, by path, each with its attempts.
pub(super) struct Found {
    /// Without a node.
    pub workflow: NodeKey,
    pub steps: Vec<(String, Vec<proto::Attempt>)>,
}

impl Lookup {
    /// If several workflows match, it prints their attempts and fails.
    pub(super) async fn find(&self, clients: &mut Clients, output: &mut Output) -> anyhow::Result<Found> {
        let namespaces = clients.namespaces(self.namespace.as_deref()).await;
        // The exact key comes first: it is quick, and all that an engine's token allows.
        for namespace in &namespaces {
            let found = read(clients, self.key(namespace, &self.name), self.node.iter().cloned().collect()).await?;
            if !found.steps.is_empty() {
                return Ok(found);
            }
        }
        let matches = self.search(clients, &namespaces).await?;
        let Some(first) = matches.first() else {
            bail!("no stored workflow matches {:?}; check --cluster and --namespace", self.name)
        };
        if matches.iter().any(|other| (&other.namespace, &other.workflow) != (&first.namespace, &first.workflow)) {
            if !output.is_json() {
                print_attempts(output, &matches[..matches.len().min(MATCHES_SHOWN)], false)?;
            }
            bail!("several workflows match; give one's pod or id, or list more with `retryd failures`");
        }
        let names_the_workflow = fold(&first.workflow).contains(Search::new(&self.name).text());
        let nodes = match &self.node {
            Some(node) => [node.clone()].into(),
            None if names_the_workflow || matches.len() >= MATCHES_READ as usize => BTreeSet::new(),
            None => matches.iter().map(|listed| listed.node.clone()).collect(),
        };
        let found = read(clients, self.key(&first.namespace, &first.workflow), nodes).await?;
        if found.steps.is_empty() {
            let node = self.node.as_deref().unwrap_or_default();
            bail!("workflow {} has no step {node}; leave the step out to list them all", first.workflow);
        }
        Ok(found)
    }

    fn key(&self, namespace: &str, workflow: &str) -> NodeKey {
        NodeKey {
            cluster: self.remote.cluster.clone(),
            namespace: namespace.into(),
            workflow: workflow.into(),
            node: String::new(),
        }
    }

    /// Failures first, and otherwise newest first.
    async fn search(&self, clients: &mut Clients, namespaces: &[String]) -> anyhow::Result<Vec<proto::ListedAttempt>> {
        let mut matches = Vec::new();
        for namespace in namespaces {
            let mut request = proto::ListAttemptsRequest {
                cluster: self.remote.cluster.clone(),
                namespace: namespace.clone(),
                window: Some(proto::Window { start_time: Some(Default::default()), end_time: None }),
                search: self.name.clone(),
                page_size: MATCHES_READ,
                ..Default::default()
            };
            // In a large store, a search for a part of a name may give short pages.
            let enough = matches.len() + MATCHES_READ as usize;
            loop {
                let page = call(clients.fleet.list_attempts(request.clone())).await?;
                matches.extend(page.attempts);
                if page.next_page_token.is_empty() || matches.len() >= enough {
                    break;
                }
                request.page_token = page.next_page_token;
            }
        }
        matches.sort_by_key(|listed| listed.attempt.as_ref().is_none_or(|attempt| attempt.cause == 0));
        Ok(matches)
    }
}

/// No nodes stand for all.
async fn read(clients: &mut Clients, key: NodeKey, mut nodes: BTreeSet<String>) -> anyhow::Result<Found> {
    let NodeKey { cluster, namespace, workflow, .. } = key.clone();
    let get = proto::GetHistoryRequest {
        cluster: cluster.clone(),
        namespace: namespace.clone(),
        workflow: workflow.clone(),
        ..Default::default()
    };
    if nodes.is_empty() {
        let list = proto::ListNodesRequest { cluster, namespace, workflow, ..Default::default() };
        let listed = all_pages(async |page_token| {
            let page = call(clients.fleet.list_nodes(proto::ListNodesRequest { page_token, ..list.clone() })).await?;
            Ok((page.nodes, page.next_page_token))
        });
        nodes.extend(listed.await?.into_iter().map(|node| node.node));
    }
    let mut steps = Vec::new();
    for node in nodes {
        let attempts = all_pages(async |page_token| {
            let request = proto::GetHistoryRequest { node: node.clone(), page_token, ..get.clone() };
            let page = call(clients.retry.get_history(request)).await?;
            Ok((page.attempts, page.next_page_token))
        });
        let attempts = attempts.await?;
        if !attempts.is_empty() {
            steps.push((node, attempts));
        }
    }
    Ok(Found { workflow: key, steps })
}
