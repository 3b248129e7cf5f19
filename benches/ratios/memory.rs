//! Peak memory with 50,000 pods: the watcher's, with as many Jobs, and that of `retryd explain`.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query};
use axum::routing::get;
use serde_json::json;

use crate::Results;
use crate::objects::{host, job, list, pod};
use crate::process::{Process, megabytes, retryd};

const PODS: usize = 50_000;
const HOSTS: usize = 5000;

/// A stand-in for the API server that lists in pages and then watches in silence. Filling a real one with this many
/// running pods would take longer than all the other benchmarks together.
async fn serve_list(Path(resource): Path<String>, Query(query): Query<HashMap<String, String>>) -> Body {
    if query.contains_key("watch") {
        return Body::from_stream(futures::stream::pending::<std::io::Result<String>>());
    }
    let number = |key: &str| query.get(key).and_then(|text| text.parse::<usize>().ok());
    let total = [("pods", PODS), ("jobs", PODS), ("nodes", HOSTS)]
        .into_iter()
        .find(|(name, _)| *name == resource)
        .map_or(0, |(_, total)| total);
    let start = number("continue").unwrap_or(0);
    let end = total.min(start + number("limit").unwrap_or(total));
    let metadata =
        json!({"resourceVersion": "1", "continue": if end < total { end.to_string() } else { String::new() }});
    let items = (start..end).map(|n| match resource.as_str() {
        "pods" => pod(n, &format!("{n:036}"), false),
        "jobs" => job(n),
        _ => host(n, 30),
    });
    list(items).replacen(r#""metadata":{}"#, &format!(r#""metadata":{metadata}"#), 1).into()
}

pub async fn watcher(database: &str, results: &mut Results) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({
        "current-context": "bench", "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let routes = axum::Router::new().route("/api/v1/{resource}", get(serve_list));
    tokio::spawn(axum::serve(listener, routes.route("/apis/batch/v1/{resource}", get(serve_list))).into_future());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let server = Process::serve(database, |command| command.arg("--watch").env("KUBECONFIG", file.path()));
    server.await_log("the pods are listed");
    tokio::time::sleep(Duration::from_secs(3)).await;
    results.megabytes("watcher with 5,000 hosts, 50,000 Jobs and 50,000 running pods, peak", server.peak_mb(), 250.0);
}

pub fn explain(results: &mut Results) {
    let mut child = retryd().arg("explain").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = BufWriter::new(child.stdin.take().unwrap());
    write!(input, r#"{{"kind":"List","items":["#).unwrap();
    (0..PODS)
        .for_each(|n| write!(input, "{}{}", if n == 0 { "" } else { "," }, pod(n, &format!("{n:036}"), true)).unwrap());
    write!(input, "]}}").unwrap();
    drop(input);
    let mut peak = 0.0;
    while let Some(so_far) = megabytes(child.id(), "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    results.megabytes("explain with 50,000 failed pods, peak", peak, 300.0);
}
