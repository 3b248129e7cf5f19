//! Reports, and the lists of stored attempts, workflows and nodes. Each sees all that was stored before it was asked for.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::{Error, Service};
use crate::domain::fleet::{
    Churn, MemoryAdvice, MessageGroup, Offender, Preview, Ranking, Search, Totals, advise_on_memory, costliest,
    group_messages, most_failing, sum_by_namespace,
};
use crate::domain::hang::Hang;
use crate::domain::key::{check_name, check_search};
use crate::domain::{Invalid, NodeKey};
use crate::store::{AttemptFilter, AttemptPage, ListedAttempt, NodeSummary, Position, Scope, Trend, WorkflowSummary};

const MAX_ATTEMPTS_GROUPED: usize = 2000;
/// For each effect.
const MAX_PREVIEWS: usize = 50;
const INDEX_PERIOD: Duration = Duration::from_secs(1);
/// With a backlog, the indexer rests this many times as long as it works, which leaves the database to the verdicts.
const INDEX_REST: u32 = 4;

#[derive(Clone, Debug)]
pub struct Summary {
    pub scope: Scope,
    pub totals: Totals,
    pub worst_hosts: Vec<Offender>,
    pub worst_workloads: Ranking,
    pub costliest_workloads: Ranking,
    pub costliest_namespaces: Ranking,
    pub previews: Vec<Preview>,
    /// Nothing at all is known of it, at any time.
    pub is_of_an_unknown_cluster: bool,
    pub memory_advice: Vec<MemoryAdvice>,
    pub churn: Churn,
    /// As of now, whatever the window.
    pub hangs: Vec<Hang>,
}

impl Service {
    /// Never returns.
    pub async fn keep_the_index(&self) {
        loop {
            let started = Instant::now();
            let outcome = self.store.index_a_batch().await;
            self.metrics.index_is_behind.set(i64::from(!matches!(outcome, Ok(false))));
            let rest = match outcome {
                Ok(true) => started.elapsed() * INDEX_REST,
                Ok(false) => INDEX_PERIOD,
                Err(error) if error.is_transient() => INDEX_PERIOD,
                Err(error) => {
                    tracing::warn!(%error, "attempts cannot be indexed, so lists and reports fail");
                    INDEX_PERIOD * 60
                }
            };
            tokio::time::sleep(rest).await;
        }
    }

    pub async fn summary(&self, scope: Scope) -> Result<Summary, Error> {
        check_scope(&scope)?;
        let store = &self.store;
        store.catch_up().await?;
        let (totals, worst_hosts, workloads, churn) = tokio::try_join!(
            store.totals(&scope),
            store.worst_hosts(&scope),
            store.failing_workloads(&scope),
            store.churn(&scope)
        )?;
        let outgrown = AttemptFilter { scope: scope.clone(), outgrown_only: true, ..AttemptFilter::default() };
        let outgrown = self.latest_of(&outgrown, totals.outgrew_their_memory).await?;
        Ok(Summary {
            hangs: self.hangs(&scope).await?,
            previews: self.previews(&scope, &totals).await?,
            is_of_an_unknown_cluster: totals.attempts == 0 && !self.cluster_names().await?.contains(&scope.cluster),
            scope,
            totals,
            worst_hosts: most_failing(&worst_hosts).top,
            worst_workloads: most_failing(&workloads),
            costliest_workloads: costliest(&workloads),
            costliest_namespaces: costliest(&sum_by_namespace(&workloads)),
            memory_advice: advise_on_memory(outgrown.iter().map(|listed| (&listed.key, &listed.attempt))),
            churn,
        })
    }

    async fn previews(&self, scope: &Scope, totals: &Totals) -> Result<Vec<Preview>, Error> {
        if Preview::EFFECTS.iter().all(|effect| totals.would_have(*effect) == 0) {
            return Ok(Vec::new());
        }
        let mut all = self.store.previews(scope).await?;
        all.sort_by_key(|preview| Reverse(preview.failures));
        let with = |effect| all.iter().filter(move |preview| preview.effect == effect).take(MAX_PREVIEWS).cloned();
        let mut previews: Vec<_> = Preview::EFFECTS.into_iter().flat_map(with).collect();
        for preview in &mut previews {
            let filter = AttemptFilter {
                scope: Scope {
                    namespace: preview.namespace.clone(),
                    workload: preview.workload.clone(),
                    ..scope.clone()
                },
                without_a_namespace: preview.namespace.is_empty(),
                predicted_effect: Some(preview.effect),
                ..AttemptFilter::default()
            };
            if let Some(latest) = self.store.list_attempts(&filter, None, 1).await?.attempts.first() {
                preview.explain(&latest.attempt);
            }
        }
        Ok(previews)
    }

    pub async fn unrecognised_messages(&self, summary: &Summary) -> Result<Vec<MessageGroup>, Error> {
        let filter =
            AttemptFilter { scope: summary.scope.clone(), unrecognised_only: true, ..AttemptFilter::default() };
        let failures = self.latest_of(&filter, summary.totals.unrecognised).await?.into_iter();
        Ok(group_messages(
            &failures.map(|listed| (listed.key.namespace, listed.attempt.observation)).collect::<Vec<_>>(),
        ))
    }

    /// `expected` is how many the totals have.
    async fn latest_of(&self, filter: &AttemptFilter, expected: u64) -> Result<Vec<ListedAttempt>, Error> {
        if expected == 0 {
            return Ok(Vec::new());
        }
        Ok(self.store.list_attempts(filter, None, MAX_ATTEMPTS_GROUPED).await?.attempts)
    }

    /// For the scope of a summary.
    pub async fn trend(&self, summary: &Summary, width: Duration) -> Result<Trend, Error> {
        Ok(self.store.trend(&summary.scope, width).await?)
    }

    pub async fn list_attempts(
        &self,
        filter: &AttemptFilter,
        after: Option<Position>,
        size: usize,
    ) -> Result<AttemptPage, Error> {
        check_scope(&filter.scope)?;
        check_name("host", &filter.host)?;
        check_search(filter.search.text())?;
        self.store.catch_up().await?;
        Ok(self.store.list_attempts(filter, after, size).await?)
    }

    /// Those with attempts by name, and then those of which only an inventory is known.
    pub async fn cluster_names(&self) -> Result<Vec<String>, Error> {
        self.store.catch_up().await?;
        let mut names = self.store.clusters().await?;
        for (name, _) in self.store.clusters_with::<crate::domain::place::Contents>().await? {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub async fn workflows(
        &self,
        cluster: &str,
        namespace: &str,
        search: &str,
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<WorkflowSummary>, Error> {
        check_name("cluster", cluster)?;
        check_name("namespace", namespace)?;
        check_search(search)?;
        self.store.catch_up().await?;
        Ok(self.store.workflows(cluster, namespace, &Search::new(search), after, limit as i64).await?)
    }

    /// The key's `node` is ignored, here and in the next two.
    pub async fn nodes(&self, workflow: &NodeKey, after: &[u8], limit: usize) -> Result<Vec<NodeSummary>, Error> {
        workflow.validate_workflow()?;
        Ok(self.store.nodes(workflow, after, limit as i64).await?)
    }

    pub async fn worst_nodes(&self, workflow: &NodeKey, skipped: u32, limit: usize) -> Result<Vec<NodeSummary>, Error> {
        workflow.validate_workflow()?;
        Ok(self.store.worst_nodes(workflow, skipped, limit as i64).await?)
    }

    pub async fn delete_workflow(&self, workflow: &NodeKey) -> Result<bool, Error> {
        workflow.validate_workflow()?;
        Ok(self.store.delete_workflow(workflow).await?)
    }

    pub async fn count_attempts(&self, key: &NodeKey) -> Result<u32, Error> {
        key.validate()?;
        Ok(self.store.count_attempts(key).await?)
    }
}

fn check_scope(scope: &Scope) -> Result<(), Invalid> {
    check_name("cluster", &scope.cluster)?;
    check_name("namespace", &scope.namespace)?;
    check_name("workload", &scope.workload)
}
