//! The command line. Exit status 0 is success, 1 a finding or an unhealthy server, and 2 an error.

mod client;
mod demo;
mod doctor;
mod explain;
mod failures;
mod history;
mod hosts;
mod input;
mod lint;
mod lookup;
mod outages;
mod output;
mod policy;
mod replay;
mod report;
mod reset;
mod selection;
mod why;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::client::block_on;
use self::output::{Format, Output, Passed};
use crate::config::{Config, DatabaseConfig, LogFormat};
use crate::domain::text::printable;
use crate::server::{Server, shutdown_signal};

/// Tells Kubernetes workflow engines whether, when and where to retry a failed step
#[derive(Parser)]
#[command(
    name = "retryd",
    version,
    after_help = "Examples:
  kubectl get pod train-0 -o json | retryd explain
  retryd demo
  retryd serve --database postgres://retryd@db/retryd"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to print results
    #[arg(long, short, global = true, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    #[command(after_help = "Examples:
  retryd serve
  retryd serve --database postgres://retryd@db/retryd --policies policies.yaml --http-listen 127.0.0.1:8080")]
    Serve(Box<Config>),
    /// Bring the database's schema up to date, and exit; `serve` does the same at its start
    #[command(after_help = "Example:\n  retryd migrate --database postgres://retryd@db/retryd")]
    Migrate(DatabaseConfig),
    /// Serve made-up failures from a throw-away store, and print the status page's address
    #[command(after_help = "Example:\n  retryd demo --http-listen 127.0.0.1:8080")]
    Demo(demo::Demo),
    /// Say why pods failed, whose fault it was, and what a retry would change; needs no server
    #[command(after_help = "Examples:
  kubectl get pod train-0 -o json | retryd explain
  kubectl get pods,nodes,events -o json | retryd explain")]
    Explain(explain::Explain),
    /// Say which hosts and pools fit a pod, and why the others do not; needs no server
    #[command(after_help = "Example:\n  kubectl get nodes,nodepools,pv,pvc -o json | retryd why pod.yaml --hosts -")]
    Why(why::Why),
    /// Find retry traps in the manifests of workloads; exits 1 if there are any
    #[command(
        after_help = "Examples:\n  retryd lint job.yaml manifests/\n  retryd lint workflow.yaml --hosts nodes.json"
    )]
    Lint(lint::Lint),
    /// Work with policy files
    #[command(subcommand, after_help = "Example:\n  retryd policy check policies.yaml")]
    Policy(policy::Policy),
    /// List failed attempts across workflows, newest first
    #[command(after_help = "Examples:
  retryd failures --host gpu-7
  retryd failures --since 03:00 --until 03:30
  retryd failures --cause OUT_OF_MEMORY --gave-up --since 7d")]
    Failures(failures::Failures),
    /// Give a step that gave up fresh budgets, and keep its history
    #[command(after_help = "Example:\n  retryd reset-budget train-0-pod --reason 'the bucket is back'")]
    ResetBudget(reset::ResetBudget),
    /// Show a workflow's attempts, each with its explanation
    #[command(
        after_help = "Examples:\n  retryd history train-0-pod\n  retryd history 0f6c2a1e-5b7d train --namespace ml"
    )]
    History(history::History),
    /// List the hosts that are suspect or quarantined, with the evidence
    #[command(after_help = "Example:\n  retryd hosts --cluster prod")]
    Hosts(hosts::Hosts),
    /// Steer new pods away from a host
    #[command(after_help = "Example:\n  retryd quarantine gpu-7 --for 2h --reason 'ECC errors'")]
    Quarantine(hosts::Quarantine),
    /// Clear a host's mark
    #[command(after_help = "Example:\n  retryd release gpu-7")]
    Release(hosts::Release),
    /// List the outages that are planned, open or recent
    #[command(after_help = "Example:\n  retryd outages --cluster prod")]
    Outages(outages::Outages),
    /// Make plain failures the system's for a while, and hold their retries
    #[command(after_help = "Example:\n  retryd declare-outage db-upgrade --from 03:00 --for 30m --namespace ml,etl")]
    DeclareOutage(outages::DeclareOutage),
    /// End an outage, and release its retries
    #[command(after_help = "Example:\n  retryd end-outage db-upgrade")]
    EndOutage(outages::EndOutage),
    /// Sum up what failed and what it cost
    #[command(after_help = "Example:\n  retryd report --since 48h --compare")]
    Report(report::Report),
    /// Work with a cluster's stored inventory
    #[command(subcommand, after_help = "Example:\n  kubectl get nodes -o json | retryd inventory put -")]
    Inventory(hosts::Inventory),
    /// Ask a server whether it is serving; exits 1 if not
    #[command(after_help = "Example:\n  retryd health --address 127.0.0.1:50051")]
    Health(client::Health),
    /// Check an installation from outside, by reads and dry runs alone; exits 1 if anything is wrong
    #[command(after_help = "Example:\n  retryd doctor --namespace retryd")]
    Doctor(doctor::Doctor),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  retryd completions bash > ~/.local/share/bash-completion/completions/retryd")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the command line in this process's arguments, and returns its exit status.
pub fn run() -> ExitCode {
    let Cli { command, output } = Cli::parse();
    let mut output = Output::new(output);
    match command.run(&mut output).and_then(|passed| Ok(output.flush().map(|()| passed)?)) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            _ = output.flush();
            print_error(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn print_error(message: &str) {
    _ = writeln!(std::io::stderr(), "retryd: {}", printable(message));
}

impl Command {
    fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        match self {
            Self::Serve(config) => block_on(serve(*config)),
            Self::Migrate(database) => block_on(migrate(database, output)),
            Self::Failures(command) => block_on(command.run(output)),
            Self::ResetBudget(command) => block_on(command.run(output)),
            Self::Demo(command) => block_on(command.run(output)),
            Self::Explain(command) => command.run(output),
            Self::Why(command) => command.run(output),
            Self::Lint(command) => command.run(output),
            Self::Policy(command) => command.run(output),
            Self::History(command) => block_on(command.run(output)),
            Self::Hosts(command) => block_on(command.run(output)),
            Self::Quarantine(command) => block_on(command.run(output)),
            Self::Release(command) => block_on(command.run(output)),
            Self::Outages(command) => block_on(command.run(output)),
            Self::DeclareOutage(command) => block_on(command.run(output)),
            Self::EndOutage(command) => block_on(command.run(output)),
            Self::Report(command) => block_on(command.run(output)),
            Self::Inventory(command) => block_on(command.run(output)),
            Self::Doctor(command) => block_on(command.run(output)),
            Self::Health(command) => block_on(command.run(output)),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "retryd", &mut script);
                Ok(output.write_all(&script).map(|()| true)?)
            }
        }
    }
}

async fn migrate(database: DatabaseConfig, output: &mut Output) -> anyhow::Result<Passed> {
    crate::telemetry::start_logging(false, tracing::level_filters::LevelFilter::INFO);
    crate::server::migrate(&database).await?;
    if output.is_json() {
        output.json(&serde_json::json!({"up_to_date": true}))?;
    } else {
        output.line("The database is up to date.")?;
    }
    Ok(true)
}

async fn serve(config: Config) -> anyhow::Result<Passed> {
    crate::telemetry::start_logging(config.log_format == LogFormat::Json, config.log_level);
    let mut shutdown = std::pin::pin!(shutdown_signal()?);
    tokio::select! {
        server = Server::start(config, None) => server?.run(shutdown).await.map(|()| true),
        () = &mut shutdown => Ok(true),
    }
}
