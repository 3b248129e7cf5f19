//! `retryd history`.

use serde_json::json;

use super::failures::verdict_of;
use super::lookup::{Found, Lookup};
use super::output::{Output, Passed, message_json, name_of, or_dash, row, time_of};
use crate::convert::timestamp;
use crate::domain::history::describe_reset;
use crate::domain::kube::additions::{ChangeKind, PodChange};
use crate::domain::observe::Role;
use crate::domain::{Cause, Delivery, Fault, Word};
use crate::proto;

#[derive(clap::Args)]
pub(super) struct History {
    #[command(flatten)]
    lookup: Lookup,
}

impl History {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let mut clients = self.lookup.remote.connect().await?;
        let Found { workflow: key, steps } = self.lookup.find(&mut clients, output).await?;
        if output.is_json() {
            let step = |(node, attempts): &(String, Vec<proto::Attempt>)| {
                let attempts =
                    attempts.iter().map(|attempt| message_json("Attempt", attempt)).collect::<Result<Vec<_>, _>>()?;
                anyhow::Ok(json!({"node": node, "attempts": attempts}))
            };
            let nodes = steps.iter().map(step).collect::<Result<Vec<_>, _>>()?;
            output.json(
                &json!({"cluster": key.cluster, "namespace": key.namespace, "workflow": key.workflow, "nodes": nodes}),
            )?;
            return Ok(true);
        }
        output.line(&format!(
            "Workflow {}{}",
            key.workflow,
            if key.namespace.is_empty() { String::new() } else { format!(" in {}", key.namespace) }
        ))?;
        for (node, attempts) in &steps {
            output.line("")?;
            output.line(&format!("Step {node}"))?;
            print_attempts(output, attempts)?;
        }
        Ok(true)
    }
}

fn print_attempts(output: &mut Output, attempts: &[proto::Attempt]) -> std::io::Result<()> {
    let rows = attempts.iter().map(|attempt| {
        row![
            attempt.run,
            attempt.attempt,
            or_dash(&attempt.pod_name),
            or_dash(&attempt.host),
            time_of(attempt.finish_time),
            verdict_of(attempt),
            name_of::<Fault>(attempt.fault),
            name_of::<Cause>(attempt.cause),
            name_of::<Delivery>(attempt.delivery)
        ]
    });
    let titles = row!["RUN", "ATTEMPT", "POD", "HOST", "ENDED", "VERDICT", "FAULT", "CAUSE", "DELIVERY"];
    output.table([titles].into_iter().chain(rows))?;
    for attempt in attempts {
        let label = format!("attempt {}", attempt.attempt);
        for proto::PodChange { kind, key, values } in attempt.pods.iter().flat_map(|pod| pod.changes.clone()) {
            let Some(kind) = ChangeKind::from_number(kind) else { continue };
            output.labelled(&label, &PodChange { kind, key, values }.to_string())?;
        }
        if attempt.cause != 0 {
            output.labelled(&label, &attempt.explanation)?;
            print_members(output, attempt)?;
        }
        if let Some(reset) = &attempt.budget_reset {
            let time = timestamp("", reset.reset_time).ok().flatten().unwrap_or_default();
            output.labelled(&label, &describe_reset(&reset.actor, time, &reset.reason))?;
        }
    }
    Ok(())
}

fn print_members(output: &mut Output, attempt: &proto::Attempt) -> std::io::Result<()> {
    const SHOWN: usize = 16;
    if attempt.pods.len() < 2 {
        return Ok(());
    }
    let mut members: Vec<_> = attempt.pods.iter().collect();
    members.sort_by_key(|pod| (pod.role, pod.rank.len(), &pod.rank));
    let rows = members.iter().take(SHOWN).map(|pod| {
        let exit = pod.exit_code.map_or("-".into(), |code| code.to_string());
        row![pod.rank, pod.name, pod.host, exit, name_of::<Role>(pod.role)]
    });
    output.table([row!["RANK", "POD", "HOST", "EXIT", "ROLE"]].into_iter().chain(rows))?;
    match members.len().saturating_sub(SHOWN) {
        0 => Ok(()),
        more => output.line(&format!("… and {more} more, which --output json lists.")),
    }
}
