//! `retryd report`.

use super::client::{Remote, call};
use super::output::{Output, Passed, duration_of, name_of, or_dash, row, time_of};
use super::selection::Selection;
use crate::domain::fleet::{MemoryAdvice, Preview};
use crate::domain::history::Effect;
use crate::domain::{Cause, Fault, Word};
use crate::proto;

#[derive(clap::Args)]
pub(super) struct Report {
    #[command(flatten)]
    selection: Selection,
    /// Show the equally long window before it too
    #[arg(long)]
    compare: bool,
    #[command(flatten)]
    remote: Remote,
}

type Figure = (&'static str, fn(&proto::Report) -> String);

const FIGURES: &[Figure] = &[
    ("From", |report| time_of(report.window.and_then(|window| window.start_time))),
    ("To", |report| time_of(report.window.and_then(|window| window.end_time))),
    ("Steps rescued", |report| report.steps_rescued.to_string()),
    ("  more, had advice been obeyed", |report| report.advised_steps_rescued.to_string()),
    ("Steps that failed after a rescue", |report| report.failed_after_rescue.to_string()),
    ("Attempts", |report| report.attempts.to_string()),
    ("User failures", |report| report.user_failures.to_string()),
    ("System failures", |report| report.system_failures.to_string()),
    ("Failures of unknown cause", |report| share(report.unknown_failures)),
    ("Failures with an unrecognised message", |report| share(report.unrecognised_failures)),
    ("Given up", |report| report.gave_up.to_string()),
    ("User retries saved", |report| report.user_retries_saved.to_string()),
    ("  more, had advice been obeyed", |report| report.advised_user_retries_saved.to_string()),
    ("Hopeless retries spared", |report| report.hopeless_retries_spared.to_string()),
    ("  more, had advice been obeyed", |report| report.advised_hopeless_retries_spared.to_string()),
    ("Second opinions that passed", |report| share(report.second_opinions_passed)),
    ("Run time lost", |report| duration_of(report.time_lost)),
    ("  GPU-hours", |report| hours(report.resources_lost)[0].clone()),
    ("  CPU-hours", |report| hours(report.resources_lost)[1].clone()),
    ("  GiB-hours of memory", |report| hours(report.resources_lost)[2].clone()),
    ("Pods kept off hosts that passed", |report| share(changes(report).excluded_succeeded)),
    ("  their wait for a host", |report| duration_of(changes(report).wait_under_exclusions)),
    ("  that found no host", |report| changes(report).stranded.to_string()),
    ("  all other pods' wait", |report| duration_of(changes(report).wait_without_exclusions)),
    ("Pods that avoided hosts and passed", |report| share(changes(report).avoided_succeeded)),
    ("Mended pods that passed", |report| share(changes(report).mended_succeeded)),
    ("Pods only observed that passed", |report| share(changes(report).observed_succeeded)),
    ("Retries that passed on another host", |report| share(report.moved_retries_succeeded)),
    ("Retries that passed on the same host", |report| share(report.same_host_retries_succeeded)),
    ("Pods lost with their host", |report| report.pods_lost_with_host.to_string()),
    ("  of protected attempts", |report| share(report.protected_attempts_lost)),
    ("  of unprotected attempts", |report| share(report.unprotected_attempts_lost)),
    ("Hosts born", |report| report.host_births.to_string()),
    ("Hosts removed", |report| report.host_removals.to_string()),
    ("  that lived under 15 minutes", |report| share(report.short_lived_hosts)),
];

fn changes(report: &proto::Report) -> proto::Changes {
    report.changes.unwrap_or_default()
}

fn hours(lost: Option<proto::ResourceHours>) -> [String; 3] {
    let lost = lost.unwrap_or_default();
    [lost.gpu_hours, lost.cpu_hours, lost.memory_gib_hours].map(|hours| format!("{hours:.1}"))
}

fn cost_row(names: Vec<String>, offender: &proto::Offender) -> Vec<String> {
    [names, hours(offender.resources_lost).into(), row![duration_of(offender.time_lost)]].concat()
}

/// What the ranked ones leave of the whole, if that is anything. `names` is how many columns come before the figures.
fn row_of_the_rest(report: &proto::Report, ranked: &[proto::Offender], names: usize) -> Option<Vec<String>> {
    let failures = report.user_failures + report.system_failures - ranked.iter().map(|one| one.failures).sum::<i64>();
    let left = |of: fn(proto::ResourceHours) -> f64| {
        let taken: f64 = ranked.iter().filter_map(|one| one.resources_lost).map(of).sum();
        format!("{:.1}", (report.resources_lost.map_or(0.0, of) - taken).max(0.0))
    };
    let mut row = row!["(all others)"];
    row.resize(names, String::new());
    row.extend([left(|lost| lost.gpu_hours), left(|lost| lost.cpu_hours), left(|lost| lost.memory_gib_hours)]);
    (failures > 0).then_some(row)
}

fn preview_row(preview: &proto::Preview) -> Vec<String> {
    let verb = Effect::from_number(preview.effect).map_or("-", Preview::verb);
    row![verb, preview.workload, or_dash(&preview.namespace), preview.failures, preview.explanation]
}

fn advice_row(advice: &proto::MemoryAdvice) -> Vec<String> {
    let sentence = MemoryAdvice {
        container: advice.container.clone(),
        workflows: advice.workflows.unsigned_abs() as usize,
        killed_at_bytes: advice.killed_at_bytes.unsigned_abs(),
        advised_bytes: advice.advised_bytes.unsigned_abs(),
        ..MemoryAdvice::default()
    };
    row![advice.workload, or_dash(&advice.namespace), sentence]
}

fn share(share: Option<proto::Share>) -> String {
    match share.unwrap_or_default() {
        proto::Share { total: 0, .. } => "-".into(),
        proto::Share { count, total } => format!("{count} of {total} ({:.1}%)", 100.0 * count as f64 / total as f64),
    }
}

impl Report {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let window = Some(self.selection.window()?);
        let mut clients = self.remote.connect().await?;
        let namespace = self.selection.namespace(&mut clients).await?;
        let baseline = self.compare.then(proto::Window::default);
        let response = call(clients.fleet.get_report(proto::GetReportRequest {
            cluster: self.remote.cluster.clone(),
            namespace,
            workload: self.selection.workload,
            window,
            baseline,
        }))
        .await?;
        if output.is_json() {
            return output.message("GetReportResponse", &response).map(|()| true);
        }
        let report = response.report.unwrap_or_default();
        if report.unknown_cluster {
            let cluster = match self.remote.cluster.as_str() {
                "" => "the unnamed cluster".into(),
                name => format!("cluster {name}"),
            };
            output.line(&format!("Nothing is stored of {cluster}; check --cluster."))?;
            return Ok(true);
        }
        output.table(FIGURES.iter().map(|(name, figure)| {
            row![name, figure(&report), response.baseline.as_ref().map(figure).unwrap_or_default()]
        }))?;
        let causes = report.causes.iter().map(|total| {
            row![
                name_of::<Cause>(total.cause),
                name_of::<Fault>(total.fault),
                total.failures,
                duration_of(total.time_lost)
            ]
        });
        let hosts = report.worst_hosts.iter().map(|host| row![host.name, host.failures, duration_of(host.time_lost)]);
        let workloads = report
            .worst_workloads
            .iter()
            .map(|worst| row![worst.name, worst.namespace, worst.failures, duration_of(worst.time_lost)]);
        let messages = report.unrecognised_messages.iter().map(|group| {
            let most = if group.hosts == 0 {
                "-".into()
            } else {
                format!("{} on {}", group.top_host_failures, group.top_host)
            };
            row![group.failures, group.hosts, group.workloads, most, name_of::<Cause>(group.cause), group.example]
        });
        let namespaces = report.costliest_namespaces.iter().map(|costly| cost_row(row![or_dash(&costly.name)], costly));
        let costliest = report
            .costliest_workloads
            .iter()
            .map(|costly| cost_row(row![costly.name, or_dash(&costly.namespace)], costly));
        let hangs = report.hangs.iter().map(|hang| {
            row![
                hang.node,
                or_dash(&hang.namespace),
                hang.pod_name,
                duration_of(hang.run_time),
                duration_of(hang.longest_run_time)
            ]
        });
        let tables: [(_, Vec<_>); 9] = [
            (
                row!["ENFORCING WOULD", "WORKLOAD", "NAMESPACE", "FAILURES", "WHY"],
                report.previews.iter().map(preview_row).collect(),
            ),
            (row!["STEP THAT MAY HANG", "NAMESPACE", "POD", "HAS RUN", "LONGEST PASS"], hangs.collect()),
            (row!["CAUSE", "FAULT", "FAILURES", "TIME LOST"], causes.collect()),
            (row!["HOST", "FAILURES", "TIME LOST"], hosts.collect()),
            (row!["WORKLOAD", "NAMESPACE", "FAILURES", "TIME LOST"], workloads.collect()),
            (
                row!["COSTLIEST NAMESPACE", "GPU-HOURS", "CPU-HOURS", "GIB-HOURS", "TIME LOST"],
                namespaces.chain(row_of_the_rest(&report, &report.costliest_namespaces, 1)).collect(),
            ),
            (
                row!["COSTLIEST WORKLOAD", "NAMESPACE", "GPU-HOURS", "CPU-HOURS", "GIB-HOURS", "TIME LOST"],
                costliest.chain(row_of_the_rest(&report, &report.costliest_workloads, 2)).collect(),
            ),
            (row!["WORKLOAD", "NAMESPACE", "ADVICE"], report.memory_advice.iter().map(advice_row).collect()),
            (row!["FAILURES", "HOSTS", "WORKLOADS", "MOST", "TAKEN FOR", "UNRECOGNISED MESSAGE"], messages.collect()),
        ];
        for (header, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            output.line("")?;
            output.table([header].into_iter().chain(rows))?;
        }
        Ok(true)
    }
}
