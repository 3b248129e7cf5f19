//! `retryd policy`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::client::block_on;
use super::input::policy_file;
use super::output::{Output, Passed, row};
use crate::domain::policy::{definition, schema};
use crate::domain::text::listing;

#[derive(clap::Subcommand)]
pub(super) enum Policy {
    /// Read a policy file as the server would, and list its policies, its warnings, and what an engine cannot obey
    #[command(after_help = "Example:\n  retryd policy check policies.yaml --strict")]
    Check {
        /// The policy file, in YAML or JSON
        file: PathBuf,
        /// Exit 1 on a warning
        #[arg(long)]
        strict: bool,
    },
    /// Try a policy file on a server's stored failures, and show the verdicts that would change
    #[command(after_help = "Example:\n  retryd policy replay policies.yaml --since 7d")]
    Replay(Box<super::replay::Replay>),
    /// Print the policy file's JSON Schema, for editors
    #[command(after_help = "Example:\n  retryd policy schema > policies.schema.json")]
    Schema,
    /// Print the CustomResourceDefinition of RetryPolicy, which the chart installs
    #[command(after_help = "Example:\n  retryd policy crd | kubectl apply -f -")]
    Crd,
}

impl Policy {
    pub(super) fn run(self, output: &mut Output) -> anyhow::Result<Passed> {
        let (file, strict) = match self {
            Self::Check { file, strict } => (file, strict),
            Self::Replay(command) => return block_on(command.run(output)),
            Self::Schema => return Ok(output.json(&schema()).map(|()| true)?),
            Self::Crd => return Ok(output.json(&definition()).map(|()| true)?),
        };
        let (catalog, warnings) = policy_file(&file)?;
        let policies = catalog
            .policies()
            .map(|policy| (policy, policy.engine.as_ref().map(|engine| engine.key()), policy.limits()));
        if output.is_json() {
            let entries = policies.map(|(policy, engine, limits)| {
                let rules: Vec<_> = policy.rules.iter().map(|rule| &rule.name).collect();
                json!({"name": policy.name, "engine": engine, "user_limit": limits.user, "system_limit": limits.system, "mode": policy.placement.mode, "rules": rules, "caveats": BTreeMap::from_iter(policy.caveats())})
            });
            output.json(&json!({"policies": entries.collect::<Vec<_>>(), "warnings": warnings}))?;
        } else {
            let shown = |limit: Option<u32>| limit.map_or("none".into(), |limit| limit.to_string());
            let rows = policies.map(|(policy, engine, limits)| {
                row![
                    policy.name,
                    engine.unwrap_or("-"),
                    shown(limits.user),
                    shown(limits.system),
                    policy.placement.mode,
                    policy.rules.len()
                ]
            });
            output.table(
                [row!["POLICY", "ENGINE", "USER LIMIT", "SYSTEM LIMIT", "PLACEMENT", "RULES"]].into_iter().chain(rows),
            )?;
            let mut caveats = BTreeMap::<_, Vec<_>>::new();
            for policy in catalog.policies() {
                policy.caveats().into_iter().for_each(|caveat| caveats.entry(caveat).or_default().push(&policy.name));
            }
            for ((setting, caveat), policies) in caveats {
                output.line(&format!("note: {setting}, in {}: {caveat}", listing(&policies)))?;
            }
            warnings.iter().try_for_each(|warning| output.line(&format!("warning: {warning}")))?;
            output.line("The file is valid.")?;
        }
        Ok(!strict || warnings.is_empty())
    }
}
