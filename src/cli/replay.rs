//! `retryd policy replay`.

use std::path::PathBuf;

use super::client::{Remote, call};
use super::input::policy_file;
use super::output::{Output, Passed, name_of, or_dash, row, time_of};
use super::selection::Selection;
use crate::domain::text::count;
use crate::domain::{Cause, Fault, Verdict, Word};
use crate::files::{read_small, text_of};
use crate::proto;

const PAGE_SIZE: i32 = 500;
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub(super) struct Replay {
    /// The policy file, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    remote: Remote,
}

impl Replay {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        // Read here first, so that a mistake is named with its file and line.
        policy_file(&self.file)?;
        let window = self.selection.window()?;
        let mut clients = self.remote.connect().await?;
        let mut request = proto::ReplayPoliciesRequest {
            namespace: self.selection.namespace(&mut clients).await?,
            cluster: self.remote.cluster,
            workload: self.selection.workload,
            window: Some(window),
            policy_file: text_of(&read_small(&self.file)?)?,
            page_size: PAGE_SIZE,
            page_token: String::new(),
        };
        let mut all = proto::ReplayPoliciesResponse::default();
        loop {
            let page = call(clients.fleet.replay_policies(request.clone())).await?;
            all.changes.extend(page.changes);
            all.compared += page.compared;
            all.not_reached += page.not_reached;
            all.caveats = page.caveats;
            if page.next_page_token.is_empty() {
                break;
            }
            request.page_token = page.next_page_token;
        }
        if output.is_json() {
            output.message("ReplayPoliciesResponse", &all)?;
        } else {
            print(output, &all, window)?;
        }
        Ok(true)
    }
}

fn print(output: &mut Output, all: &proto::ReplayPoliciesResponse, window: proto::Window) -> std::io::Result<()> {
    let failures = count(all.compared.unsigned_abs(), "failure", "failures");
    output.line(&format!("Of {failures} since {}, {} would change.", time_of(window.start_time), all.changes.len()))?;
    let forgone = all.changes.iter().filter(|change| forgoes_a_success(change)).count() as u64;
    if forgone > 0 {
        output
            .line(&format!("{} that passed in the end would have been given up.", count(forgone, "step", "steps")))?;
    }
    if all.not_reached > 0 {
        let attempts = count(all.not_reached.unsigned_abs(), "further failed attempt", "further failed attempts");
        output.line(&format!("{attempts} would never have run."))?;
    }
    if !all.changes.is_empty() {
        output.line("")?;
        let titles =
            row!["ENDED", "NAMESPACE", "STEP", "ATTEMPT", "CAUSE", "WAS", "WOULD BE", "PASSED LATER", "WORKFLOW"];
        output.table([titles].into_iter().chain(all.changes.iter().take(SHOWN).filter_map(row_of)))?;
    }
    if all.changes.len() > SHOWN {
        output.line(&format!("These are the latest {SHOWN}; --output json lists all, with their explanations."))?;
    }
    output.line("")?;
    output.line("What a replay cannot know:")?;
    all.caveats.iter().try_for_each(|caveat| output.line(&format!("- {caveat}")))
}

fn forgoes_a_success(change: &proto::ChangedVerdict) -> bool {
    change.succeeded_later && change.verdict == Verdict::GiveUp.number()
}

fn row_of(change: &proto::ChangedVerdict) -> Option<Vec<String>> {
    let listed = change.stored.as_ref()?;
    let stored = listed.attempt.as_ref()?;
    let answer = |verdict, fault| format!("{} ({})", name_of::<Verdict>(verdict), name_of::<Fault>(fault));
    Some(row![
        time_of(stored.finish_time),
        or_dash(&listed.namespace),
        listed.node,
        stored.attempt,
        name_of::<Cause>(stored.cause),
        answer(stored.verdict, stored.fault),
        answer(change.verdict, change.fault),
        if change.succeeded_later { "yes" } else { "no" },
        listed.workflow
    ])
}
