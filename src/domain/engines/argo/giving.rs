//! Gives a new Workflow's steps that have no retry strategy one that retries only a marked pod.
//!
//! Its policy refuses any other failure before Argo has changed its phase or message. But a strategy also puts a retry
//! node before the step's pod, so a step gets none where that node would show.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::adapting::makes_a_pod;
use super::controller::Controller;
use super::marker;
use crate::domain::kube::RetryStrategy;
use crate::domain::kube::tree::{items, slot};

/// In observe mode, on the pods of a step that enforcing would have given one.
pub(super) const WOULD_GET_A_STRATEGY: &str = "retryd/would-get-strategy";
const POLICY: &str = "OnTransientError";
/// Only a backstop. retryd's budgets decide.
const LIMIT: &str = "100";

/// Under a retry node a pending time-out never passes, a result is cached and metrics are counted for another node, and
/// a daemon's end is a failure. A refused container set would run once more.
const UNFIT_FIELDS: [&str; 6] = ["retryStrategy", "timeout", "memoize", "metrics", "daemon", "containerSet"];
/// These are invalid without a strategy.
const RETRY_VARIABLES: [&str; 3] = ["{{retries", "(retries", "lastRetry"];
/// It would list each failure twice.
const FAILURES: &str = "workflow.failures";

/// The retry nodes of this many steps take under a tenth of the megabyte in which a workflow must fit.
const MAX_STEPS: u64 = 1000;
const MAX_SPEC_BYTES: usize = 256 << 10;
const MAX_CALLS: usize = 20_000;
/// Argo's own limit.
const MAX_DEPTH: usize = 100;

/// What a template's marks and policy ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    LeaveAlone,
    /// Where a free retry is only for a pod that never started, it is not worth any risk.
    Usual,
    AlwaysRerun,
}

/// How one template is called.
#[derive(Default)]
struct Use {
    /// `u64::MAX` if only the run will tell.
    times: u64,
    is_unfit: bool,
}

/// The templates that a workflow reaches, by their JSON pointers within its spec.
struct Calls<'a> {
    spec: &'a Value,
    named: HashMap<&'a str, usize>,
    uses: HashMap<String, Use>,
    path: Vec<String>,
    calls: usize,
}

fn expression() -> String {
    format!("lastRetry.message startsWith '{}'", marker::RETRY)
}

/// Whether it is the strategy that is given here, which an owner may also write.
pub(super) fn is_given(strategy: &RetryStrategy) -> bool {
    strategy.retry_policy == POLICY && strategy.expression.trim() == expression()
}

/// `wish_of` takes a template's `metadata`, and also says whether it is enforced. If not, its pods are only noted.
pub fn give_strategies(workflow: &mut Value, controller: &Controller, wish_of: impl Fn(&Value) -> (Wish, bool)) {
    let spec = &workflow["spec"];
    if !may_have_retry_nodes(spec, controller.default_spec()) {
        return;
    }
    let Some(mut uses) = Calls::of(spec, controller.default_spec()) else { return };
    uses.retain(|pointer, used| !used.is_unfit && spec.pointer(pointer).is_some_and(is_fit));
    let mut uses: Vec<_> = uses.into_iter().map(|(pointer, used)| (used.times, pointer)).collect();
    uses.sort();
    let mut steps = 0u64;
    for (times, pointer) in uses {
        let Some(template) = workflow["spec"].pointer_mut(&pointer) else { continue };
        steps = steps.saturating_add(times);
        let has_room = steps <= MAX_STEPS || controller.offloads_nodes();
        let (wish, is_enforced) = wish_of(&template["metadata"]);
        let gets_one = wish == Wish::AlwaysRerun || (wish == Wish::Usual && has_room);
        if gets_one && is_enforced {
            template["retryStrategy"] = json!({"retryPolicy": POLICY, "limit": LIMIT, "expression": expression()});
        } else if gets_one {
            *slot(template, &["metadata", "annotations", WOULD_GET_A_STRATEGY]) = "true".into();
        }
    }
}

fn may_have_retry_nodes(spec: &Value, defaults: &Value) -> bool {
    let text = format!("{spec}{defaults}");
    let has_a_handler = text.contains("\"onExit\"") || text.contains("\"hooks\"");
    let may_list_failures = text.contains(FAILURES) || (has_a_handler && text.contains("\"templateRef\""));
    let holds_for_all =
        |spec: &Value| !spec["retryStrategy"].is_null() || has_an_unfit_field(&spec["templateDefaults"]);
    text.len() <= MAX_SPEC_BYTES
        && !may_list_failures
        && !holds_for_all(spec)
        && !holds_for_all(defaults)
        && defaults["templates"].is_null()
}

fn has_an_unfit_field(template: &Value) -> bool {
    UNFIT_FIELDS.iter().any(|field| !matches!(template[field], Value::Null | Value::Bool(false)))
}

fn is_fit(template: &Value) -> bool {
    let text = template.to_string().replace(' ', "");
    makes_a_pod(template) && !has_an_unfit_field(template) && !RETRY_VARIABLES.iter().any(|name| text.contains(name))
}

impl<'a> Calls<'a> {
    /// `None` if there are too many to follow.
    fn of(spec: &'a Value, defaults: &Value) -> Option<HashMap<String, Use>> {
        let names = items(&spec["templates"]).iter().enumerate();
        let named = names.filter_map(|(index, template)| Some((template["name"].as_str()?, index))).collect();
        let mut calls = Self { spec, named, uses: HashMap::new(), path: Vec::new(), calls: 0 };
        // Past the deadline a retry node has a message of its own, and these two give the workflow theirs.
        let has_a_deadline = [spec, defaults].iter().any(|spec| !spec["activeDeadlineSeconds"].is_null());
        calls.by_name(&spec["entrypoint"], 1, has_a_deadline);
        calls.by_name(&spec["onExit"], 1, has_a_deadline);
        for hook in spec["hooks"].as_object().into_iter().flat_map(|hooks| hooks.values()) {
            calls.by_name(&hook["template"], 1, has_a_deadline);
        }
        (calls.calls <= MAX_CALLS).then_some(calls.uses)
    }

    fn by_name(&mut self, name: &Value, times: u64, is_unfit: bool) {
        if let Some(index) = name.as_str().and_then(|name| self.named.get(name)) {
            self.visit(format!("/templates/{index}"), times, is_unfit);
        }
    }

    fn visit(&mut self, pointer: String, times: u64, is_unfit: bool) {
        let times = if self.path.contains(&pointer) { u64::MAX } else { times };
        let used = self.uses.entry(pointer.clone()).or_default();
        let was_endless = used.times == u64::MAX;
        used.times = used.times.saturating_add(times);
        used.is_unfit |= is_unfit;
        self.calls += if self.path.len() < MAX_DEPTH { 1 } else { MAX_CALLS };
        let Some(template) = self.spec.pointer(&pointer).filter(|_| !was_endless && self.calls <= MAX_CALLS) else {
            return;
        };
        self.path.push(pointer.clone());
        for (index, task) in items(&template["dag"]["tasks"]).iter().enumerate() {
            self.follow(task, format!("{pointer}/dag/tasks/{index}"), times);
        }
        for (group, steps) in items(&template["steps"]).iter().enumerate() {
            for (index, step) in items(steps).iter().enumerate() {
                self.follow(step, format!("{pointer}/steps/{group}/{index}"), times);
            }
        }
        self.path.pop();
    }

    /// `caller` is a step or a task.
    fn follow(&mut self, caller: &Value, pointer: String, times: u64) {
        let times = times.saturating_mul(rounds(caller));
        let hooks = caller["hooks"].as_object().into_iter().flat_map(|hooks| hooks.values());
        let handlers: Vec<_> = hooks.map(|hook| &hook["template"]).chain(caller.get("onExit")).collect();
        // A pod that cannot be created ends its steps template even so, but not from under a retry node.
        let goes_on_after_an_error = caller["continueOn"]["error"] == true && pointer.contains("/steps/");
        // Argo runs a step once more if it ends while a hook still runs, and a DAG never ends if a hook has a retry node.
        let is_unfit = goes_on_after_an_error || !handlers.is_empty();
        if caller["inline"].is_object() {
            self.visit(format!("{pointer}/inline"), times, is_unfit);
        }
        for name in handlers.into_iter().chain([&caller["template"]]) {
            self.by_name(name, times, is_unfit);
        }
    }
}

fn rounds(caller: &Value) -> u64 {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let sequence = &caller["withSequence"];
    if sequence.is_object() {
        let start = if sequence["start"].is_null() { Some(0) } else { number(&sequence["start"]) };
        let span = start.zip(number(&sequence["end"])).map(|(start, end)| start.abs_diff(end).saturating_add(1));
        return number(&sequence["count"]).or(span).unwrap_or(u64::MAX);
    }
    if caller["withParam"].is_null() { items(&caller["withItems"]).len().max(1) as u64 } else { u64::MAX }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::testing::merged;

    fn controller(settings: Value) -> Controller {
        Controller::read(&json!({"data": {"config": settings.to_string()}})).unwrap()
    }

    /// Whether `step` gets a strategy, with these changes to the spec, to the step that calls it, and to itself.
    fn gets_one([spec, caller, step]: [Value; 3], settings: Value, wish: Wish) -> bool {
        let all = json!({"name": "all", "steps": [[merged(json!({"name": "a", "template": "step"}), caller)]]});
        let step = merged(json!({"name": "step", "container": {"image": "step"}}), step);
        let before = json!({"spec": merged(json!({"entrypoint": "all", "templates": [all, step]}), spec)});
        let mut after = before.clone();
        give_strategies(&mut after, &controller(settings), |_| (wish, true));
        assert_eq!(after["spec"]["templates"][0], before["spec"]["templates"][0]);
        after != before
    }

    #[test]
    fn a_step_gets_none_where_a_retry_node_would_show_or_it_has_one_already() {
        let none = || json!({});
        let own = || json!({"retryStrategy": {"limit": 1}});
        for (changes, wanted) in [
            ([none(), none(), none()], true),
            ([json!({"activeDeadlineSeconds": 5}), none(), json!({"daemon": false})], true),
            ([json!({"activeDeadlineSeconds": 5, "entrypoint": "step"}), none(), none()], false),
            ([own(), none(), none()], false),
            ([json!({"templateDefaults": own()}), none(), none()], false),
            ([none(), none(), own()], false),
            ([none(), none(), json!({"timeout": "5s"})], false),
            ([none(), none(), json!({"container": {"args": ["{{ retries }}"]}})], false),
            ([none(), none(), json!({"container": {"args": ["{{workflow.failures}}"]}})], false),
            ([none(), json!({"hooks": {"running": {}}}), none()], false),
            ([none(), json!({"template": "other", "onExit": "step"}), none()], false),
            ([none(), json!({"continueOn": {"error": true}}), none()], false),
        ] {
            assert_eq!(gets_one(changes.clone(), none(), Wish::AlwaysRerun), wanted, "{changes:?}");
        }
        for defaults in [own(), json!({"templateDefaults": own()})] {
            assert!(!gets_one([none(), none(), none()], json!({"workflowDefaults": {"spec": defaults}}), Wish::Usual));
        }
        assert!(!gets_one([none(), none(), none()], none(), Wish::LeaveAlone));
    }

    #[test]
    fn a_loop_that_may_be_long_gets_one_only_if_its_owner_asks_or_nodes_are_offloaded() {
        for (caller, wanted) in [
            (json!({"withItems": [1, 2]}), true),
            (json!({"withSequence": {"count": "1000"}}), true),
            (json!({"withSequence": {"start": "1", "end": "1001"}}), false),
            (json!({"withSequence": {"count": "{{inputs.parameters.n}}"}}), false),
            (json!({"withParam": "{{steps.list.outputs.result}}"}), false),
        ] {
            let changes = || [json!({}), caller.clone(), json!({})];
            assert_eq!(gets_one(changes(), json!({}), Wish::Usual), wanted, "{caller}");
            assert!(gets_one(changes(), json!({}), Wish::AlwaysRerun));
            assert!(gets_one(changes(), json!({"persistence": {"nodeStatusOffLoad": true}}), Wish::Usual));
        }
    }

    #[test]
    fn recursion_is_a_long_loop() {
        let all = json!({"name": "all", "steps": [[{"template": "step"}], [{"template": "all"}]]});
        let before = json!({"spec": {"entrypoint": "all", "templates": [all, {"name": "step", "script": {}}]}});
        let mut after = before.clone();
        give_strategies(&mut after, &Controller::default(), |_| (Wish::Usual, true));
        assert_eq!(after, before);
    }
}
