//! Whether the API server would trust the webhook's certificate, now and in a while.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};
use serde_json::Value;

use super::api::{Api, decoded, text};
use super::findings::Findings;
use super::installation::Installation;
use super::registration::Registration;
use crate::clock::{Clock, SystemClock};
use crate::domain::time::{after, minutes};
use crate::server::{certificates, crypto_provider};

const WARN_AHEAD: Duration = minutes(14 * 24 * 60);
const RENEW: &str = "delete its Secret and run `helm upgrade`, or have its issuer renew it";

pub(super) async fn check(
    api: &Api,
    installation: &Installation,
    registration: &Registration,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let Some(chain) = installation.file(api, installation.config.webhook_cert.as_deref()).await? else {
        findings.wrong(
            "certificate",
            "Its Secret is missing",
            "run `helm upgrade`, or see why its issuer has not made it",
        );
        return Ok(());
    };
    let flaw_at =
        |time| registration.0.iter().find_map(|(_, webhook)| verify(&chain, &webhook["clientConfig"], time).err());
    let now = SystemClock.now();
    if let Some(flaw) = flaw_at(now) {
        let fix = format!("put its authority in the registration's caBundle; or {RENEW}");
        findings.wrong("certificate", format!("The API server cannot trust it ({flaw:#})"), fix);
    } else if flaw_at(after(now, WARN_AHEAD)).is_some() {
        findings.unknown("certificate", "It expires within 14 days", RENEW);
    } else {
        findings.ok("certificate", "It is for the registered name, and signed by the registered authority");
    }
    Ok(())
}

fn verify(chain: &[u8], client: &Value, time: Timestamp) -> anyhow::Result<()> {
    let chain = certificates(chain)?;
    let (leaf, intermediates) = chain.split_first().context("it is empty")?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(&decoded(&client["caBundle"])).context("caBundle")?);
    let name = match client["url"].as_str() {
        Some(url) => url.parse::<http::Uri>()?.host().unwrap_or_default().to_owned(),
        None => format!("{}.{}.svc", text(&client["service"]["name"]), text(&client["service"]["namespace"])),
    };
    let time = UnixTime::since_unix_epoch(time.as_duration().unsigned_abs());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build()?;
    verifier.verify_server_cert(leaf, intermediates, &ServerName::try_from(name)?, &[], time)?;
    Ok(())
}
