//! The status page and the demo.

use std::io::{BufRead, BufReader};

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
    assert_contains!(server.get("/", ""), "No attempts in this window");
    assert_contains!(server.get("/?workflow=gone", ""), "It may have expired");
    assert_contains!(server.get("/?window=soon", ""), "400 Bad Request");
    assert_contains!(server.get("/?search=%00", ""), "400 Bad Request");
}

#[test]
fn users_text_is_escaped() {
    let page = with_a_hostile_failure().get("/", "");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"));
}

#[test]
#[ignore = "needs Chromium and Python: run scripts/test"]
fn a_browser_gets_from_the_chart_to_a_steps_timeline() {
    let mut demo = Background(retryd().arg("demo").stdout(Stdio::piped()).spawn().unwrap());
    let lines: Vec<_> = BufReader::new(demo.0.stdout.take().unwrap()).lines().take(3).map(Result::unwrap).collect();
    assert_contains!(lines[0], "made up");
    let (hostile, page) = (with_a_hostile_failure(), lines[1].split_whitespace().last().unwrap());
    printed(
        python().args([
            "tests/browser.py",
            page,
            &format!("http://{}/", hostile.address_of("--http-listen").unwrap()),
            HOSTILE,
        ]),
        "",
    );
    server::signal(demo.0.id(), "INT");
    assert!(demo.0.wait().unwrap().success());
}
