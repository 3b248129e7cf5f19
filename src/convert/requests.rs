//! Requests into the domain's terms.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use prost::Message;
use serde_json::Value;

use super::{Allowance, objects, timestamp};
use crate::domain::fleet::Search;
use crate::domain::gang::MAX_MEMBERS;
use crate::domain::history::Counts;
use crate::domain::invalid::check_length;
use crate::domain::key::check_name;
use crate::domain::kube::{Meta, Pod};
use crate::domain::observe::{Evidence, Outcome};
use crate::domain::outage::Declaration;
use crate::domain::policy::{Catalog, Policy};
use crate::domain::report::AttemptReport;
use crate::domain::time::{before, elapsed, minutes};
use crate::domain::workload::Workload;
use crate::domain::{Cause, Fault, Invalid, NodeKey, Word};
use crate::files::read_policies;
use crate::proto::{self, policy::Base};
use crate::service::{AttemptFilter, ClusterPolicies, NextPod, Position, Scope};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 500;
/// `a: {}` in a file is a whole policy.
const POLICY_BYTES_PER_BYTE: usize = 64;

pub fn report(
    request: proto::ShouldRetryRequest,
    policies: &ClusterPolicies,
    now: Timestamp,
    allowance: &Allowance,
) -> Result<AttemptReport, Invalid> {
    let key = NodeKey {
        cluster: request.cluster,
        namespace: request.namespace,
        workflow: request.workflow,
        node: request.node,
    };
    key.validate()?;
    let pod: Option<Pod> = objects::one("pod", request.pod.as_ref(), allowance)?;
    let has_lone_parts = pod.is_some() || request.host.is_some() || !request.events.is_empty();
    if has_lone_parts && !request.members.is_empty() {
        return Err(Invalid::new("members", "is set beside pod, host or events", "send each pod as a member"));
    }
    if pod.is_none() && request.outcome.is_none() && request.members.is_empty() {
        return Err(Invalid::new("pod", "is absent, and so is outcome", "send the attempt's Pod, or its outcome"));
    }
    let evidence = Evidence {
        has_pod: pod.is_some(),
        pod: pod.unwrap_or_default(),
        outcome: outcome(request.outcome.unwrap_or_default())?,
        host: objects::one("host", request.host.as_ref(), allowance)?,
        events: objects::events(&request.events, allowance)?,
        now: timestamp("now", request.now)?.unwrap_or(now),
        ..Evidence::default()
    };
    let members = members(&request.members, evidence.now, allowance)?;
    let prior = request.prior_failures.unwrap_or_default();
    Ok(AttemptReport {
        policy: policy(
            request.policy,
            policies,
            &key.namespace,
            &members.first().unwrap_or(&evidence).pod.metadata,
            allowance,
        )?,
        members,
        run: request.run,
        attempt: request.attempt.map(|number| count("attempt", number)).transpose()?,
        prior: Counts {
            user: count("prior_failures.user", prior.user)?,
            system: count("prior_failures.system", prior.system)?,
        },
        workload: request.workload,
        key,
        evidence,
        ..AttemptReport::default()
    })
}

fn members(members: &[proto::Member], now: Timestamp, allowance: &Allowance) -> Result<Vec<Evidence>, Invalid> {
    check_length("members", members.len(), MAX_MEMBERS)?;
    let read = |member: &proto::Member| {
        let pod = objects::one("pod", member.pod.as_ref(), allowance)?
            .ok_or_else(|| Invalid::new("pod", "is absent", "send it"))?;
        let host = objects::one("host", member.host.as_ref(), allowance)?;
        Ok(Evidence { host, events: objects::events(&member.events, allowance)?, ..Evidence::of_pod(pod, now) })
    };
    let at = |(index, member)| read(member).map_err(|error: Invalid| error.within(&format!("members[{index}]")));
    members.iter().enumerate().map(at).collect()
}

fn outcome(outcome: proto::Outcome) -> Result<Outcome, Invalid> {
    let fault = Fault::from_number(outcome.fault);
    if fault.is_none() && outcome.fault != 0 {
        return Err(Invalid::new("outcome.fault", format!("is {}", outcome.fault), "use FAULT_USER or FAULT_SYSTEM"));
    }
    Ok(Outcome {
        host: outcome.host,
        exit_code: outcome.exit_code,
        reason: outcome.reason,
        message: outcome.message,
        fault,
        pod_uid: outcome.pod_uid,
        permanent: outcome.permanent,
        work_began: outcome.work_began,
        start_time: timestamp("outcome.start_time", outcome.start_time)?,
        finish_time: timestamp("outcome.finish_time", outcome.finish_time)?,
    })
}

pub fn next_pod(
    request: proto::ComputeRetryAffinityRequest,
    policies: &ClusterPolicies,
    allowance: &Allowance,
) -> Result<NextPod, Invalid> {
    let key = NodeKey {
        cluster: request.cluster,
        namespace: request.namespace,
        workflow: request.workflow,
        node: request.node,
    };
    check_name("workload", &request.workload)?;
    let (template, pod) = objects::template(request.pod.as_ref(), allowance)?.unzip();
    let pod = pod.unwrap_or_default();
    let read = |sent| Ok::<_, Invalid>((objects::inventory(sent, allowance)?, objects::usage(sent, allowance)?));
    let policy = policy(request.policy, policies, &key.namespace, &pod.metadata, allowance)?;
    Ok(NextPod {
        fingerprint: policy.remedies.memory.map(|_| Workload::of_new_pod(&request.workload, &key, &pod).fingerprint),
        policy,
        inventory: request.inventory.as_ref().map(read).transpose()?,
        namespace_of_claims: pod.namespace_of_claims(&key.namespace).map(String::from),
        tried_hosts: request.tried_hosts,
        gang_size: Some(count("gang_size", request.gang_size)?.into()).filter(|size| *size > 1),
        key,
        template,
    })
}

/// A request's policy goes through JSON, so that one reader serves it and the policy file.
fn policy(
    given: Option<proto::Policy>,
    policies: &ClusterPolicies,
    namespace: &str,
    pod: &Meta,
    allowance: &Allowance,
) -> Result<Arc<Policy>, Invalid> {
    let Some(mut given) = given else { return Ok(policies.for_pod(namespace, pod)) };
    let mut is_new = false;
    let policy = policies.for_request(namespace, pod, &given.encode_to_vec(), || {
        is_new = true;
        let base = match given.base.take() {
            Some(Base::Name(name)) if !name.is_empty() => Some(("name", Ok(name.into()))),
            Some(Base::Argo(settings)) => Some(("argo", objects::settings(&settings))),
            Some(Base::Flyte(settings)) => Some(("flyte", objects::settings(&settings))),
            Some(Base::Job(settings)) => Some(("job", objects::settings(&settings))),
            _ => None,
        };
        let json = proto::to_json("Policy", &given.encode_to_vec(), false);
        let mut json = json
            .map_err(|problem| Invalid::new("policy", format!("cannot be read ({problem})"), "check its durations"))?;
        if let (Some((key, value)), Value::Object(fields)) = (base, &mut json) {
            fields.insert(key.into(), value.map_err(|error| error.within(&format!("policy.{key}")))?);
        }
        Ok(json)
    })?;
    // One that was compiled already is shared.
    allowance.take(if is_new { policy.pattern_bytes() } else { 0 }).map_err(|error| error.within("policy"))?;
    Ok(policy)
}

/// The main window, and the baseline if one was asked for.
pub fn scopes(request: proto::GetReportRequest, now: Timestamp) -> Result<(Scope, Option<Scope>), Invalid> {
    let proto::GetReportRequest { cluster, namespace, workload, window, baseline } = request;
    let main = within(Scope { cluster, namespace, workload, ..Scope::default() }, window, now)?;
    let before_it = |window| in_window(main.clone(), "baseline", window, main.start, elapsed(main.start, main.end));
    let baseline = baseline.map(before_it).transpose()?;
    Ok((main, baseline))
}

pub fn attempt_filter(request: proto::ListAttemptsRequest, now: Timestamp) -> Result<AttemptFilter, Invalid> {
    let proto::ListAttemptsRequest { cluster, namespace, workload, host, window, .. } = request;
    let cause = |number: &i32| {
        Cause::from_number(*number)
            .ok_or_else(|| Invalid::new("causes", format!("holds {number}"), "use causes such as CAUSE_HOST_LOST"))
    };
    let causes: BTreeSet<_> = request.causes.iter().map(cause).collect::<Result<_, _>>()?;
    Ok(AttemptFilter {
        scope: within(Scope { cluster, namespace, workload, ..Scope::default() }, window, now)?,
        host,
        causes: causes.into_iter().collect(),
        fault: word_if_given("fault", request.fault)?,
        effect: word_if_given("effect", request.effect)?,
        predicted_effect: word_if_given("predicted_effect", request.predicted_effect)?,
        failures_only: request.failures_only,
        gave_up_only: request.gave_up_only,
        search: Search::new(&request.search),
        ..AttemptFilter::default()
    })
}

fn word_if_given<T: Word>(field: &str, number: i32) -> Result<Option<T>, Invalid> {
    let unknown = || Invalid::new(field, format!("is {number}"), "use one of its enum's values");
    (number != 0).then(|| T::from_number(number).ok_or_else(unknown)).transpose()
}

pub fn replay(
    request: proto::ReplayPoliciesRequest,
    now: Timestamp,
    allowance: &Allowance,
) -> Result<(Catalog, Scope), Invalid> {
    let proto::ReplayPoliciesRequest { cluster, namespace, workload, window, policy_file, .. } = request;
    let (catalog, _) = read_policies("the file".as_ref(), policy_file.as_bytes()).map_err(|error| {
        Invalid::new("policy_file", format!("cannot be read ({error:#})"), "check it with `retryd policy check`")
    })?;
    allowance.take(catalog.pattern_bytes() + POLICY_BYTES_PER_BYTE * policy_file.len())?;
    Ok((catalog, within(Scope { cluster, namespace, workload, ..Scope::default() }, window, now)?))
}

pub fn declaration(request: proto::DeclareOutageRequest, actor: String) -> Result<Declaration, Invalid> {
    Ok(Declaration {
        name: request.name,
        actor,
        reason: request.reason,
        namespaces: request.namespaces,
        start: timestamp("start_time", request.start_time)?,
        term: super::duration("duration", request.duration)?,
    })
}

/// By default the last 24 hours.
fn within(scope: Scope, window: Option<proto::Window>, now: Timestamp) -> Result<Scope, Invalid> {
    in_window(scope, "window", window.unwrap_or_default(), now, minutes(24 * 60))
}

fn in_window(
    scope: Scope,
    field: &str,
    window: proto::Window,
    default_end: Timestamp,
    default_length: Duration,
) -> Result<Scope, Invalid> {
    let end = timestamp(&format!("{field}.end_time"), window.end_time)?.unwrap_or(default_end);
    let start = timestamp(&format!("{field}.start_time"), window.start_time)?.unwrap_or(before(end, default_length));
    if start >= end {
        return Err(Invalid::new(
            format!("{field}.start_time"),
            "is not before the window's end",
            "give an earlier time",
        ));
    }
    Ok(Scope { start, end, ..scope })
}

/// Where a page starts, and how long it is.
pub struct Page {
    pub after: Vec<u8>,
    pub size: usize,
}

impl Page {
    pub fn new(size: i32, token: &str) -> Result<Self, Invalid> {
        let size = match count("page_size", size)? {
            0 => DEFAULT_PAGE,
            size => MAX_PAGE.min(size as usize),
        };
        let after = match BASE64_URL_SAFE_NO_PAD.decode(token).as_deref() {
            Ok([]) => Vec::new(),
            Ok([b'r', b'1', after @ ..]) => after.to_vec(),
            _ => return Err(Self::bad_token()),
        };
        Ok(Self { after, size })
    }

    pub fn bad_token() -> Invalid {
        Invalid::new("page_token", "is not one of this server's", "send the previous page's next_page_token")
    }

    /// For a list of attempts.
    pub fn position(&self) -> Result<Option<Position>, Invalid> {
        if self.after.is_empty() {
            return Ok(None);
        }
        Position::from_bytes(&self.after).map(Some).ok_or_else(Self::bad_token)
    }

    pub fn token_at(position: Option<Position>) -> String {
        position.map(|position| Self::token(&position.to_bytes())).unwrap_or_default()
    }

    fn token(position: &[u8]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([b"r1", position].concat())
    }

    /// One more than fits, which shows whether there is another page.
    pub fn limit(&self) -> usize {
        self.size + 1
    }

    /// Cuts the entries to the page, and returns the token for the next.
    pub fn finish<T>(&self, entries: &mut Vec<T>, position: impl Fn(&T) -> Vec<u8>) -> String {
        let has_more = entries.len() > self.size;
        entries.truncate(self.size);
        entries.last().filter(|_| has_more).map(|last| Self::token(&position(last))).unwrap_or_default()
    }
}

fn count(field: &str, number: i32) -> Result<u32, Invalid> {
    number.try_into().map_err(|_| Invalid::new(field, format!("is {number}"), "give 0 or more"))
}
