//! `retryd failures`.

use super::client::{Remote, call};
use super::output::{Output, Passed, name_of, or_dash, row, time_of};
use super::selection::Selection;
use crate::domain::history::Effect;
use crate::domain::{Cause, Delivery, Fault, Verdict, Word};
use crate::proto;

const PAGE_SIZE: usize = 500;

#[derive(clap::Args)]
pub(super) struct Failures {
    /// Only those with this in the name of their pod, step, workflow or host
    #[arg(default_value = "", hide_default_value = true, value_name = "NAME")]
    search: String,
    #[command(flatten)]
    selection: Selection,
    /// Only on this host
    #[arg(long, default_value = "", hide_default_value = true)]
    host: String,
    /// Only with one of these causes, such as HOST_LOST,DRAINED
    #[arg(long = "cause", value_name = "CAUSE", value_delimiter = ',', value_parser = word::<Cause>)]
    causes: Vec<Cause>,
    /// Only by this fault: USER or SYSTEM
    #[arg(long, value_parser = word::<Fault>)]
    fault: Option<Fault>,
    /// Only those whose verdict had this effect, such as RESCUED or SAVED
    #[arg(long, value_parser = word::<Effect>)]
    effect: Option<Effect>,
    /// Only advice that would have had this effect, such as ENDED_EARLY or LEFT_ALONE
    #[arg(long, value_name = "EFFECT", value_parser = word::<Effect>)]
    predicted: Option<Effect>,
    /// Only those with which a step ended, whoever decided that
    #[arg(long)]
    gave_up: bool,
    /// List successes too
    #[arg(long)]
    all: bool,
    /// Print each one's explanation
    #[arg(long)]
    explain: bool,
    /// The most to list
    #[arg(long, default_value_t = 50, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    #[command(flatten)]
    remote: Remote,
}

fn word<T: Word>(text: &str) -> Result<T, String> {
    let names = || T::ALL.iter().map(|word| word.name()).collect::<Vec<_>>().join(", ");
    T::from_typed(text).ok_or_else(|| format!("use one of {}", names()))
}

impl Failures {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let window = self.selection.window()?;
        let mut clients = self.remote.connect().await?;
        let mut request = proto::ListAttemptsRequest {
            namespace: self.selection.namespace(&mut clients).await?,
            cluster: self.remote.cluster,
            workload: self.selection.workload,
            host: self.host,
            causes: self.causes.iter().map(|cause| cause.number()).collect(),
            fault: self.fault.map_or(0, Word::number),
            effect: self.effect.map_or(0, Word::number),
            predicted_effect: self.predicted.map_or(0, Word::number),
            window: Some(window),
            failures_only: !self.all,
            gave_up_only: self.gave_up,
            search: self.search,
            ..Default::default()
        };
        let mut found = proto::ListAttemptsResponse::default();
        while let wanted @ 1.. = (self.limit as usize).saturating_sub(found.attempts.len()) {
            request.page_size = wanted.min(PAGE_SIZE) as i32;
            let page = call(clients.fleet.list_attempts(request.clone())).await?;
            found.attempts.extend(page.attempts);
            found.next_page_token = page.next_page_token;
            if found.next_page_token.is_empty() {
                break;
            }
            request.page_token.clone_from(&found.next_page_token);
        }
        if output.is_json() {
            output.message("ListAttemptsResponse", &found)?;
        } else if found.attempts.is_empty() {
            let since = time_of(window.start_time);
            output.line(&format!("Nothing matches since {since}; try an earlier --since, or check --cluster."))?;
        } else {
            print_attempts(output, &found.attempts, self.explain)?;
            if !found.next_page_token.is_empty() {
                output.line(&format!("These are the latest {}; --limit lists more.", found.attempts.len()))?;
            }
        }
        Ok(true)
    }
}

/// Where the engine ended the step by itself, that and not the verdict is what happened.
pub(super) fn verdict_of(attempt: &proto::Attempt) -> String {
    match attempt.end_reason.as_str() {
        "" => name_of::<Verdict>(attempt.verdict).into(),
        reason => format!("ENDED ({reason})"),
    }
}

pub(super) fn print_attempts(output: &mut Output, all: &[proto::ListedAttempt], explains: bool) -> std::io::Result<()> {
    let mut rows = vec![row!["ENDED", "NAMESPACE", "STEP", "POD", "HOST", "CAUSE", "FAULT", "VERDICT", "WORKFLOW"]];
    for (listed, attempt) in all.iter().filter_map(|listed| Some((listed, listed.attempt.as_ref()?))) {
        let is_advice = attempt.delivery == Delivery::Advice.number() && attempt.cause != 0 && !attempt.gave_up;
        let mut row = row![
            time_of(attempt.finish_time),
            or_dash(&listed.namespace),
            listed.node,
            or_dash(&attempt.pod_name),
            or_dash(&attempt.host),
            name_of::<Cause>(attempt.cause),
            name_of::<Fault>(attempt.fault),
            verdict_of(attempt) + if is_advice { " (advice)" } else { "" },
            listed.workflow
        ];
        row.extend(explains.then(|| attempt.explanation.clone()));
        rows.push(row);
    }
    output.table(rows)
}
