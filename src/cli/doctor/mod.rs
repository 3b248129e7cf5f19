//! `retryd doctor`. Every webhook fails open, so a broken installation is otherwise a silent one.

mod api;
mod argo;
mod certificate;
mod findings;
mod installation;
mod namespaces;
mod probes;
mod registration;
mod rights;

use serde_json::json;

use self::api::Api;
use self::findings::{Findings, State};
use self::installation::Installation;
use self::registration::Registration;
use super::output::{Output, Passed};

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// Where the chart is installed; default: look in all
    #[arg(long, short)]
    namespace: Option<String>,
}

impl Doctor {
    pub(super) async fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let api = Api::connect().await?;
        let mut findings = Findings::default();
        let deployments = installation::deployments(&api, self.namespace.as_deref()).await?;
        if deployments.is_empty() {
            findings.wrong(
                "install",
                "No Deployment has the label app.kubernetes.io/name=retryd",
                "install the chart, or check --namespace",
            );
        }
        for deployment in deployments {
            if let Some(installation) = Installation::read(deployment, &mut findings) {
                examine(&api, &installation, &mut findings).await;
            }
        }
        if output.is_json() {
            output.json(&json!({"findings": findings.all}))?;
        } else {
            for finding in &findings.all {
                let fix = finding.fix.as_ref().map(|fix| format!(" Fix: {fix}.")).unwrap_or_default();
                output.labelled(finding.state.name(), &format!("{}: {}.{fix}", finding.check, finding.text))?;
            }
        }
        Ok(findings.all.iter().all(|finding| finding.state != State::Wrong))
    }
}

async fn examine(api: &Api, installation: &Installation, findings: &mut Findings) {
    let outcome = rights::check(api, installation, findings).await;
    findings.unless_done("rights", outcome);
    if installation.config.webhook_listen.is_none() {
        return;
    }
    let registration = match Registration::check(api, installation, findings).await {
        Ok(Some(registration)) => registration,
        outcome => return findings.unless_done("registration", outcome.map(drop)),
    };
    let outcome = certificate::check(api, installation, &registration, findings).await;
    findings.unless_done("certificate", outcome);
    match namespaces::check(api, installation, &registration, findings).await {
        Ok(selected) => probes::send(api, installation, &registration, &selected, findings).await,
        Err(error) => findings.unless_done("namespaces", Err(error)),
    }
    let outcome = argo::check(api, installation, findings).await;
    findings.unless_done("argo", outcome);
}
