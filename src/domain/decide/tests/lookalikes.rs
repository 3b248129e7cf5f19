//! Kinds of failure that look like others. tests/cases has whole pods.

use serde_json::{Value, json};

use crate::domain::kube::{Event, View};
use crate::domain::report::AttemptReport;
use crate::domain::testing::{NOON, Node, exited, merged, policy, report, running};
use crate::domain::time::minutes;
use crate::domain::{Cause, Verdict};

fn answer(report: AttemptReport) -> (Verdict, Option<Cause>) {
    let attempt = Node::default().decide(report).attempt;
    (attempt.answer.verdict, attempt.cause())
}

/// Its container has a volume at /work, if `has_a_volume`.
fn ended(end: Value, has_a_volume: bool) -> Value {
    let mounts = ["/var/run/secrets/kubernetes.io/serviceaccount"].into_iter().chain(has_a_volume.then_some("/work"));
    let main =
        json!({"name": "main", "volumeMounts": mounts.map(|path| json!({"mountPath": path})).collect::<Vec<_>>()});
    let status = json!({"containerStatuses": [{"name": "main", "state": {"terminated": end}}]});
    merged(exited("a", "h1", 1), json!({"spec": {"containers": [main]}, "status": status}))
}

#[test]
fn an_entry_point_is_proof_only_if_it_is_missing_from_the_image_or_not_executable() {
    for (error, has_a_volume, wanted) in [
        (r#"exec: "fit": executable file not found in $PATH"#, false, Verdict::GiveUp),
        (r#"exec: "/app/fit": stat /app/fit: no such file or directory"#, true, Verdict::GiveUp),
        (r#"exec: "/workers/fit": permission denied"#, true, Verdict::GiveUp),
        (r#"exec: "fit": executable file not found in $PATH"#, true, Verdict::Retry),
        (r#"exec: "/work/fit": stat /work/fit: no such file or directory"#, true, Verdict::Retry),
        (r#"exec: "/work/fit": permission denied"#, true, Verdict::Retry),
        (r#"exec: "runc": executable file not found in $PATH"#, false, Verdict::Retry),
        ("exec /app/fit: exec format error", false, Verdict::Retry),
    ] {
        let pod = ended(json!({"exitCode": 128, "reason": "StartError", "message": error}), has_a_volume);
        assert_eq!(answer(report(pod)).0, wanted, "{error}");
    }
}

#[test]
fn an_applications_last_words_are_the_systems_only_for_what_it_cannot_cause_itself() {
    for (message, wanted) in [
        ("dial tcp: lookup db on 10.96.0.10:53: read udp 10.0.0.4:1->10.96.0.10:53: i/o timeout", Cause::ControlPlane),
        ("dial tcp: lookup db on 10.96.0.10:53: no such host", Cause::AppError),
        (
            "WARN getaddrinfo EAI_AGAIN, retrying\nconnected\nloading\nTraceback:\n  line 3\nKeyError: 'id'",
            Cause::AppError,
        ),
        ("ls: cannot access '/work': Transport endpoint is not connected", Cause::HostFault),
        ("OSError: [Errno 107] Transport endpoint is not connected", Cause::AppError),
        ("OSError: [Errno 24] inotify instance limit reached", Cause::HostFault),
        ("OSError: [Errno 24] Too many open files", Cause::AppError),
        ("OSError: [Errno 28] No space left on device: '/tmp/part'", Cause::HostPressure),
        ("OSError: [Errno 28] No space left on device: '/work/part'", Cause::AppError),
        ("OSError: [Errno 28] No space left on device", Cause::AppError),
        ("write /dev/shm/part: no space left on device", Cause::AppError),
    ] {
        let pod = ended(json!({"exitCode": 1, "reason": "Error", "message": message}), true);
        assert_eq!(answer(report(pod)).1, Some(wanted), "{message}");
    }
}

#[test]
fn a_long_traceback_keeps_its_last_line_in_the_explanation_and_in_storage() {
    let message = format!("Traceback:\n{}KeyError: 'id'", "  File \"fit.py\", line 3\n".repeat(400));
    let attempt = Node::default().decide(report(ended(json!({"exitCode": 1, "message": message}), false))).attempt;
    assert!(attempt.answer.explanation.contains("KeyError: 'id'"));
    assert!(
        attempt.observation.pod.message.starts_with("Traceback") && attempt.observation.pod.message.ends_with("'id'")
    );
}

#[test]
fn an_exit_of_0_is_no_success_if_the_kubelet_was_evicting_the_pod_by_then() {
    for (began, wanted) in [(NOON - minutes(3), Some(Cause::HostPressure)), (NOON - minutes(1), None)] {
        let mut report = report(ended(json!({"exitCode": 0, "finishedAt": NOON - minutes(2)}), false));
        let event =
            json!({"reason": "Evicted", "message": "The node was low on resource: memory.", "eventTime": began});
        report.evidence.events.push(Event::from_json(&event).unwrap());
        assert_eq!(answer(report).1, wanted);
    }
}

/// It was Ready until a moment ago.
fn restarted(count: u32, age: u64, state: Value) -> Value {
    let crash = json!({"exitCode": 1, "startedAt": NOON - minutes(8), "finishedAt": NOON - minutes(6)});
    let main = json!({"name": "main", "restartCount": count, "state": state, "lastState": {"terminated": crash}});
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": NOON - minutes(1)});
    let status = json!({"startTime": NOON - minutes(age), "conditions": [unready], "containerStatuses": [main]});
    let changes = json!({"metadata": {"creationTimestamp": NOON - minutes(age)}, "spec": {"restartPolicy": "OnFailure"}, "status": status});
    merged(running("a", "h1"), changes)
}

#[test]
fn a_container_that_does_little_but_crash_has_failed_whichever_state_it_is_seen_in() {
    let backing_off = || json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let running_for = |age| json!({"running": {"startedAt": NOON - minutes(age)}});
    for (pod, wanted) in [
        (restarted(24, 120, backing_off()), Verdict::Retry),
        (restarted(24, 120, running_for(1)), Verdict::Retry),
        (restarted(24, 120, running_for(5)), Verdict::Wait),
        (restarted(24, 10_000, backing_off()), Verdict::Wait),
        (restarted(2, 120, running_for(1)), Verdict::Wait),
    ] {
        let attempt = Node::default().decide(report(pod.clone())).attempt;
        assert_eq!(attempt.answer.verdict, wanted, "{pod}");
        assert!(attempt.answer.explanation.contains("exited with code 1"), "{}", attempt.answer.explanation);
    }
}

#[test]
fn a_pod_whose_containers_are_all_being_restarted_has_not_ended() {
    let restarting = json!([{"type": "AllContainersRestarting", "status": "True"}]);
    for code in [0, 137] {
        let mut pod = restarted(3, 120, json!({"terminated": {"exitCode": code, "reason": "RestartingAllContainers"}}));
        pod = merged(pod, json!({"spec": {"restartPolicy": "Never"}, "status": {"conditions": restarting}}));
        assert_eq!(answer(report(pod)).0, Verdict::Wait);
    }
}

#[test]
fn the_advice_after_an_oom_kill_asks_for_the_remedy_only_where_it_is_off() {
    for (settings, wanted) in [(json!({}), true), (json!({"remedies": {"memory": {"factor": 2, "max": "8Gi"}}}), false)]
    {
        let killed = report(ended(json!({"exitCode": 137, "reason": "OOMKilled"}), false));
        let attempt = Node::default().decide(AttemptReport { policy: policy(settings), ..killed }).attempt;
        assert_eq!(attempt.answer.explanation.contains("set remedies.memory"), wanted);
    }
}
