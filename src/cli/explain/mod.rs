//! `retryd explain`: the service's own decisions, on pods from a file and a history kept in memory.

mod judge;
mod saving;
mod summary;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Serialize;

use self::judge::{Explained, Judge};
use self::saving::Saving;
use self::summary::Summary;
use super::input::{Objects, complain, policy_file};
use super::output::{Output, Passed, row};
use crate::clock::{Clock, SystemClock};
use crate::domain::NodeKey;
use crate::domain::engines::Identity;
use crate::domain::kube::Pod;
use crate::domain::place::Inventory;
use crate::domain::saving::Savings;
use crate::domain::text::listing;
use crate::service::{ClusterPolicies, Policies};

#[derive(clap::Args)]
pub(super) struct Explain {
    /// Pods, with any of their Nodes, Events, Jobs and Workflows, in JSON or YAML; - is standard input
    #[arg(default_value = "-", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Judge by this policy file, not by the defaults
    #[arg(long, value_name = "FILE")]
    policies: Option<PathBuf>,
    /// Judge unfinished pods as of this time, such as 2026-05-07T17:31:00Z
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
}

impl Explain {
    pub(super) fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let Objects { pods, events, cluster, limits, outcomes, other_kinds, problems } =
            Objects::read_what_can_be(&self.files)?;
        if pods.is_empty() {
            complain(&problems)?;
            let found =
                if other_kinds.is_empty() { String::new() } else { format!(", only {}", listing(&other_kinds)) };
            bail!("the input has no Pod{found}; use `kubectl get pods -o json`");
        }
        let file = Policies::new(self.policies.as_deref().map(policy_file).transpose()?.unwrap_or_default().0);
        let policies = ClusterPolicies { file: file.into(), teams: None };
        let now = self.now.unwrap_or_else(|| SystemClock.now());
        let mut judge = Judge::new(policies, Inventory::new(cluster)?, limits, events, Savings::new(outcomes), now);

        // A step's pods are judged together, and steps are printed as they were given.
        let progress = if pods.len() < 5000 { ProgressBar::hidden() } else { ProgressBar::new(pods.len() as u64) };
        let mut results = Vec::with_capacity(pods.len());
        let mut steps = BTreeMap::<NodeKey, Vec<_>>::new();
        for (position, pod) in pods.into_iter().flatten().enumerate() {
            steps.entry(key_of(&pod, position)).or_insert_with(|| Vec::with_capacity(1)).push((position, pod));
        }
        for (key, pods) in steps {
            progress.inc(pods.len() as u64);
            results.extend(judge.explain_step(&key, pods));
        }
        progress.finish_and_clear();
        results.sort_by_key(|explained| explained.position);
        let saving = Saving::of(&judge.savings);
        print(output, &results, &judge.tally.summary(), saving.as_ref(), &problems)?;
        output.flush()?;
        complain(&problems).map(|()| true)
    }
}

/// A pod of no known engine is a step by itself.
fn key_of(pod: &Pod, position: usize) -> NodeKey {
    let namespace = &pod.metadata.namespace;
    let alone = || NodeKey {
        namespace: namespace.clone(),
        workflow: format!("{}/{position}", pod.metadata.name),
        ..NodeKey::default()
    };
    Identity::of(pod).map_or_else(alone, |identity| identity.key("", namespace))
}

fn print(
    output: &mut Output,
    pods: &[Explained],
    summary: &Summary,
    saving: Option<&Saving>,
    errors: &[String],
) -> anyhow::Result<()> {
    if output.is_json() {
        #[derive(Serialize)]
        struct All<'a> {
            pods: &'a [Explained],
            summary: &'a Summary,
            saving: Option<&'a Saving>,
            errors: &'a [String],
        }
        return Ok(output.json(&All { pods, summary, saving, errors })?);
    }
    for (index, pod) in pods.iter().enumerate() {
        if index > 0 {
            output.line("")?;
        }
        print_one(output, pod)?;
    }
    if pods.len() > 1 {
        summary.print(output)?;
    }
    if let Some(saving) = saving {
        saving.print(output)?;
    }
    Ok(())
}

fn print_one(output: &mut Output, pod: &Explained) -> std::io::Result<()> {
    let name = [&*pod.namespace, &pod.name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
    output.line(&match pod.members.len() {
        0 if pod.host.is_empty() => format!("Pod {name}"),
        0 => format!("Pod {name} on {}", pod.host),
        size => format!("Gang of {size} with {name}"),
    })?;
    let fields = [
        ("verdict", Some(pod.verdict)),
        ("fault", pod.fault),
        ("cause", pod.cause),
        ("why", Some(&*pod.explanation)),
        ("retry", pod.retry.as_deref()),
    ];
    for (label, text) in fields {
        if let Some(text) = text {
            output.labelled(label, text)?;
        }
    }
    pod.warnings.iter().try_for_each(|warning| output.labelled("warning", warning))?;
    if pod.members.is_empty() {
        return Ok(());
    }
    let rows = pod.members.iter().map(|member| {
        let exit = member.exit_code.map_or("-".into(), |code| code.to_string());
        row![member.rank, member.name, member.host, exit, member.role, if member.guilty { "yes" } else { "no" }]
    });
    output.line("")?;
    output.table([row!["RANK", "POD", "HOST", "EXIT", "ROLE", "HOST BLAMED"]].into_iter().chain(rows))
}
