//! The status page and the demo.

use std::io::{BufRead, BufReader};

use jiff::{SignedDuration, Timestamp};

use crate::support::lab::Background;
use crate::support::*;

const HOSTILE: &str = r#""'><script>document.title='run'</script><img src=x>"#;

fn with_a_hostile_failure() -> Server {
    let server = Server::new(&["--http-listen=127.0.0.1:0"]);
    let report = json!({"workload": HOSTILE, "outcome": {"host": HOSTILE, "exit_code": 1, "message": HOSTILE}});
    server
        .step_at(json!({"cluster": HOSTILE, "namespace": HOSTILE, "workflow": HOSTILE, "node": HOSTILE}))
        .report(report);
    server
}

#[test]
fn an_empty_page_says_how_to_fill_it() {
    let server = Server::new(&["--http-listen=127.0.0.1:0"]);
    assert_contains!(server.get("/", ""), "No attempts are stored yet");
    assert_contains!(server.get("/?workflow=gone", ""), "It may have expired");
    assert_contains!(server.get("/?window=soon", ""), "400 Bad Request");
    assert_contains!(server.get("/?search=%00", ""), "400 Bad Request");
}

#[test]
fn users_text_is_escaped() {
    let page = with_a_hostile_failure().get("/", "");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"));
}

/// A report of a pod that ran from and to so many seconds ago.
fn ran(now: Timestamp, name: &str, pod: Value, [start, finish]: [i64; 2]) -> Value {
    let ago = |seconds: i64| (now - SignedDuration::from_secs(seconds)).to_string();
    json!({
        "pod": with(pod, json!({"metadata": {"name": name}})),
        "outcome": {"start_time": ago(start), "finish_time": ago(finish)},
    })
}

/// A workflow of 260 steps, with a bad host, a spike and a late step's failure; and one step that ran out of memory.
/// Nothing ended in the last hour. `browser/walks.py` knows these names and numbers.
fn fill(server: &Server, cluster: &str) {
    const HOUR: i64 = 3600;
    let now = Timestamp::now();
    let host = |id: &str| format!("gke-{cluster}-production-batch-highmem-pool-5f3a9c1e-{id}");
    for number in 1..=260 {
        let (workflow, node) = (format!("nightly-{cluster}"), format!("shard-{number:03}"));
        let usual = host(&format!("n{:03}", number % 20));
        let shut_down = json!({"status": {"reason": "Terminated"}});
        let failure = match number {
            11..=16 => Some((exited(&host("bad0"), 1, "Error"), 10 * HOUR)),
            101..=130 => Some((with(exited(&usual, 137, "Error"), shut_down), 5 * HOUR)),
            250 => Some((exited(&usual, 1, "Error"), 15 * HOUR)),
            _ => None,
        };
        let failure = failure.map(|(pod, age)| (pod, [age + 5, age]));
        let success = (exited(&usual, 0, "Completed"), [4 * HOUR, 2 * HOUR]);
        let mut step = server.step_at(
            json!({"cluster": cluster, "namespace": "ml", "workflow": workflow, "node": node, "workload": "shard"}),
        );
        for (attempt, (pod, ages)) in failure.into_iter().chain([success]).enumerate() {
            step.report(ran(now, &format!("{workflow}-{node}-{attempt}"), pod, ages));
        }
    }
    let killed = exited(&host("n000"), 137, "OOMKilled");
    server
        .step_at(json!({"cluster": cluster, "namespace": "finance", "node": "Überprüfung", "workload": "audit"}))
        .report(ran(now, &format!("audit-{cluster}-0"), killed, [4 * HOUR, 3 * HOUR]));
}

/// 24 workflows that fail alike, 13 namespaces that lose 20 GPU-hours each, a gang that blames two hosts, and namesakes
/// that have no namespace.
fn fill_with_many_teams(server: &Server) {
    const HOUR: i64 = 3600;
    let now = Timestamp::now();
    let step = |namespace: &str, workflow: &str, node: &str| {
        server.step_at(json!({"cluster": "west", "namespace": namespace, "workflow": workflow, "node": node}))
    };
    for number in 0..24 {
        let pod = exited(&format!("h{}", number % 2), 1, "Error");
        step("ci", &format!("commit-{number}"), "compile").report(ran(now, "cc", pod, [9 * HOUR, 9 * HOUR]));
    }
    for number in 0..13 {
        let main = json!({"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "10"}}});
        let pod = with(exited("h3", 1, "Error"), json!({"spec": {"containers": [main]}}));
        step(&format!("team-{number}"), "flow", "train").report(ran(now, "trainer", pod, [5 * HOUR, 3 * HOUR]));
    }
    let member = |rank: u32| {
        let name = format!("gpu-{rank}");
        let faulty =
            with(host(&name, json!({})), json!({"status": {"conditions": [{"type": "GPUMissing", "status": "True"}]}}));
        json!({"pod": with(exited(&name, 1, "Error"), json!({"metadata": {"name": format!("rank-{rank}")}})), "host": if rank < 3 { faulty } else { host(&name, json!({})) }})
    };
    assert_eq!(
        step("ci", "gang", "all").report(json!({"members": ([1, 2, 3, 4, 5].map(member))}))["guilty_hosts"],
        json!(["gpu-1", "gpu-2"])
    );
    let mut named_like_a_workflow = step("", "release", "build");
    named_like_a_workflow.report(ran(now, "twice", exited("h3", 1, "Error"), [HOUR, HOUR]));
    named_like_a_workflow.report(ran(now, "twice", exited("h1", 0, "Completed"), [HOUR, HOUR]));
    step("", "build", "link").report(ran(now, "namesake", exited("h1", 0, "Completed"), [HOUR, HOUR]));
}

#[test]
#[ignore = "needs Postgres, Chromium and Python: run scripts/test"]
fn a_browser_gets_to_the_attempts_behind_a_pod_a_spike_a_host_and_a_workload() {
    let mut demo = Background(retryd().arg("demo").stdout(Stdio::piped()).spawn().unwrap());
    let mut greeting = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_contains!(greeting.next().unwrap(), "made up");
    let demo_page = greeting.next().unwrap().split_whitespace().last().unwrap().to_owned();

    let database = Database::postgres();
    let filled = Server::on(&database.url, &["--http-listen=127.0.0.1:0"]);
    fill(&filled, "europe");
    fill(&filled, "us");
    fill_with_many_teams(&filled);
    let (empty, hostile) = (Server::new(&["--http-listen=127.0.0.1:0", "--quarantine=off"]), with_a_hostile_failure());
    let page = |server: &Server| format!("http://{}/", server.address_of("--http-listen").unwrap());
    let pages = [page(&filled), page(&empty), demo_page, page(&hostile)];
    printed(python().arg("tests/browser/walks.py").args(pages).arg(HOSTILE), "");

    server::signal(demo.0.id(), "INT");
    assert!(demo.0.wait().unwrap().success());
}
