//! `retryd reset-budget`.

use anyhow::bail;

use super::client::call;
use super::lookup::{Found, Lookup};
use super::output::{Output, Passed};
use crate::domain::text::listing;
use crate::domain::{NodeKey, Verdict, Word};
use crate::proto;

#[derive(clap::Args)]
pub(super) struct ResetBudget {
    /// Why, for whoever reads the step's history next
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    lookup: Lookup,
}

impl ResetBudget {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut clients = self.lookup.remote.connect().await?;
        let Found { workflow: NodeKey { cluster, namespace, workflow, .. }, steps } =
            self.lookup.find(&mut clients, output).await?;
        let gave_up =
            |attempts: &[proto::Attempt]| attempts.last().is_some_and(|last| last.verdict == Verdict::GiveUp.number());
        let nodes: Vec<_> = steps.into_iter().filter(|(_, attempts)| gave_up(attempts)).map(|(node, _)| node).collect();
        let node = match nodes.as_slice() {
            [only] => only.clone(),
            [] => bail!("no step of {workflow} that matches has given up; see `retryd history`"),
            several => bail!("several steps have given up: {}; name one after the workflow", listing(several)),
        };
        let done = format!("Step {node} of {workflow} has fresh budgets. Have its engine run it again.");
        let request = proto::ResetBudgetRequest { cluster, namespace, workflow, node, reason: self.reason };
        let response = call(clients.fleet.reset_budget(request)).await?;
        if output.is_json() {
            output.message("ResetBudgetResponse", &response)?;
        } else {
            output.line(&done)?;
        }
        Ok(true)
    }
}
