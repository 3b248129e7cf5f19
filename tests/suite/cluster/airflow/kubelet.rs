//! Ends each of Airflow's pods as its arguments say for that try.

use std::collections::HashMap;

use crate::support::lab::Lab;
use crate::support::*;

pub struct Kubelet<'a> {
    lab: &'a Lab,
    /// When each pod was first seen on a host, until it has been ended.
    seen: HashMap<String, Option<Instant>>,
}

impl<'a> Kubelet<'a> {
    pub fn of(lab: &'a Lab) -> Self {
        Self { lab, seen: HashMap::new() }
    }

    pub fn serve_until(&mut self, mut is_done: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(600);
        while !is_done() {
            assert!(Instant::now() < deadline, "Airflow's tasks never ended");
            self.lab.pods("dag_id").iter().for_each(|pod| self.serve(pod));
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    pub fn pods_not_deleted(&self) -> Vec<Value> {
        self.lab.pods("dag_id").into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
    }

    fn serve(&mut self, pod: &Value) {
        let name = pod["metadata"]["name"].text();
        let path = format!("namespaces/default/pods/{name}");
        if pod["metadata"]["deletionTimestamp"].is_string() {
            _ = self.lab.send("DELETE", &path, &json!({"gracePeriodSeconds": 0}));
            return;
        }
        if pod["spec"]["nodeName"].is_null() {
            return;
        }
        let end = end_of(pod);
        let is_new = !self.seen.contains_key(&name);
        let since = self.seen.entry(name).or_insert_with(|| Some(Instant::now()));
        if is_new {
            _ = self.lab.send("PATCH", &format!("{path}/status"), &json!({"status": status(&end)}));
        }
        // Late enough for the task to have found its pod, and to have been deferred.
        if end == "vanishes" && since.take_if(|since| since.elapsed() > Duration::from_secs(8)).is_some() {
            _ = self.lab.send("DELETE", &path, &json!({"gracePeriodSeconds": 0}));
        }
    }
}

/// The guide's DAG is a real one, with no such arguments. Its first pod runs until the reader deletes it.
fn end_of(pod: &Value) -> String {
    let labels = &pod["metadata"]["labels"];
    let try_number: usize = labels["try_number"].text().parse().unwrap();
    let in_the_guide = json!(["runs", "0"]);
    let ends = if labels["dag_id"] == "nightly" { &in_the_guide } else { &pod["spec"]["containers"][0]["args"] };
    ends[try_number - 1].text()
}

fn status(end: &str) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let pulling = |message: &str| json!({"waiting": {"reason": "ErrImagePull", "message": message}});
    let (phase, state) = match end {
        "refused" => return json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: no cpu"}),
        "runs" | "vanishes" => ("Running", json!({"running": {"startedAt": now}})),
        "registry-down" => ("Pending", pulling("failed to pull image: 503 Service Unavailable")),
        "no-such-image" => ("Pending", pulling("failed to pull image: manifest unknown")),
        code => {
            let code: i32 = code.parse().unwrap_or_else(|_| panic!("a task got a try too many"));
            (
                if code == 0 { "Succeeded" } else { "Failed" },
                json!({"terminated": {"exitCode": code, "finishedAt": now}}),
            )
        }
    };
    json!({"phase": phase, "startTime": now, "containerStatuses": [{"name": "base", "image": "x", "state": state}]})
}
