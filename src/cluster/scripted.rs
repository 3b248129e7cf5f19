//! An API server in memory, for unit tests. It lists and watches what a test puts in it, patches Jobs as it would with
//! the webhook registered, patches Workflows, and notes every other request.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde_json::{Value, json};

use crate::domain::engines::account::keep_account;
use crate::domain::kube::{Job, View};
use crate::sync::lock;

/// A connection to it. Each replica has its own, so that each has its own watches.
#[derive(Clone, Default)]
pub struct ScriptedApi {
    state: Arc<Mutex<State>>,
    connection: usize,
}

#[derive(Default)]
struct State {
    /// By the kind's plural.
    objects: HashMap<String, Vec<Value>>,
    watches: HashMap<(usize, String), Watch>,
    /// Kinds whose lists and watches of the whole cluster are refused.
    forbidden: Vec<String>,
    /// Kinds of which nothing is answered any more.
    silent: Vec<String>,
    lists: HashMap<String, usize>,
    requests: Vec<(String, Value)>,
    version: u64,
}

#[derive(Default)]
struct Watch {
    lines: Option<UnboundedSender<String>>,
    /// What has changed while it was not open.
    backlog: Vec<Value>,
}

impl Watch {
    fn send(&mut self, event: Value) {
        let is_sent = self.lines.as_ref().is_some_and(|lines| lines.unbounded_send(format!("{event}\n")).is_ok());
        if !is_sent {
            self.backlog.push(event);
        } else if event["type"] == "ERROR" {
            // Nothing is read after it, so the rest is for the next watch.
            self.lines = None;
        }
    }
}

impl ScriptedApi {
    pub fn another_connection(&self) -> Self {
        Self { state: Arc::clone(&self.state), connection: self.connection + 1 }
    }

    pub fn client(&self) -> kube::Client {
        let api = self.clone();
        let serve = move |request: http::Request<kube::client::Body>| {
            let api = api.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let answer = lock(&api.state).answer(api.connection, &head, body);
                let Some((status, body)) = answer else { return std::future::pending().await };
                Ok::<_, Infallible>(http::Response::builder().status(status).body(body).unwrap())
            }
        };
        kube::Client::new(tower::service_fn(serve), "default")
    }

    /// Adds or replaces an object, and tells the watch.
    pub fn put(&self, plural: &str, object: Value) {
        let mut state = lock(&self.state);
        let stored = state.store(plural, object);
        state.tell(plural, "MODIFIED", &stored);
    }

    /// As if the watch were lagging.
    pub fn put_unseen(&self, plural: &str, object: Value) {
        lock(&self.state).store(plural, object);
    }

    pub fn get(&self, plural: &str, name: &str) -> Value {
        lock(&self.state).find(plural, name).unwrap()
    }

    pub fn remove(&self, plural: &str, object: &Value) {
        self.remove_unseen(plural, object);
        lock(&self.state).tell(plural, "DELETED", object);
    }

    pub fn remove_unseen(&self, plural: &str, object: &Value) {
        lock(&self.state).remove(plural, object);
    }

    /// Ends the watch with an error. 410 says that its version is too old.
    pub fn fail_watch(&self, plural: &str, code: u16) {
        lock(&self.state).tell(plural, "ERROR", &json!({"status": "Failure", "code": code}));
    }

    /// Ends every watch as one whose time is up.
    pub fn renew_watches(&self) {
        let mut state = lock(&self.state);
        let State { watches, silent, .. } = &mut *state;
        watches.iter_mut().filter(|((_, kind), _)| !silent.contains(kind)).for_each(|(_, watch)| watch.lines = None);
    }

    pub fn forbid(&self, plural: &str) {
        let mut state = lock(&self.state);
        state.forbidden.push(plural.into());
        state.watches.retain(|(_, kind), _| kind != plural);
    }

    /// Its connections stay open, and carry nothing.
    pub fn go_silent(&self, plural: &str) {
        lock(&self.state).silent.push(plural.into());
    }

    /// How often the whole cluster's were listed.
    pub fn lists(&self, plural: &str) -> usize {
        lock(&self.state).lists.get(plural).copied().unwrap_or_default()
    }

    /// The bodies of the requests within a namespace whose method and path start so.
    pub fn requests(&self, start: &str) -> Vec<Value> {
        let state = lock(&self.state);
        state.requests.iter().filter(|(line, _)| line.starts_with(start)).map(|(_, body)| body.clone()).collect()
    }
}

impl State {
    fn store(&mut self, plural: &str, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.remove(plural, &object);
        self.objects.entry(plural.into()).or_default().push(object.clone());
        object
    }

    fn remove(&mut self, plural: &str, object: &Value) {
        let is_another = |other: &Value| other["metadata"]["name"] != object["metadata"]["name"];
        self.objects.entry(plural.into()).or_default().retain(is_another);
    }

    fn find(&self, plural: &str, name: &str) -> Option<Value> {
        self.objects.get(plural)?.iter().find(|object| object["metadata"]["name"] == name).cloned()
    }

    fn tell(&mut self, plural: &str, change: &str, object: &Value) {
        let is_heard = |kind: &String| kind == plural && !self.silent.contains(kind);
        for (_, watch) in self.watches.iter_mut().filter(|((_, kind), _)| is_heard(kind)) {
            watch.send(json!({"type": change, "object": object}));
        }
    }

    /// `None` if there is never an answer.
    fn answer(&mut self, connection: usize, head: &http::request::Parts, body: Value) -> Option<(u16, Body)> {
        let path = head.uri.path();
        let query = head.uri.query().unwrap_or_default();
        let Some((_, within)) = path.split_once("/namespaces/") else {
            let plural = path.rsplit('/').next().unwrap().to_owned();
            return (!self.silent.contains(&plural)).then(|| self.follow(connection, plural, query));
        };
        let rest = within.split_once('/').unwrap().1;
        self.requests.push((format!("{} {rest}", head.method), body.clone()));
        let (plural, name) = rest.split_once('/').unwrap_or((rest, ""));
        (!self.silent.iter().any(|kind| kind == plural)).then(|| match head.method.as_str() {
            "PATCH" if plural == "jobs" => self.patch_job(name, body, query.contains("dryRun")),
            "PATCH" if plural == "workflows" => self.patch_workflow(name, body),
            "GET" if name.is_empty() => self.list(plural),
            "GET" => self.find(plural, name).map_or(refusal(404), |object| (200, object.to_string().into())),
            _ => (200, "{}".into()),
        })
    }

    fn follow(&mut self, connection: usize, plural: String, query: &str) -> (u16, Body) {
        if self.forbidden.contains(&plural) {
            return refusal(403);
        }
        let watch = self.watches.entry((connection, plural.clone())).or_default();
        let backlog = std::mem::take(&mut watch.backlog);
        if !query.contains("watch=true") {
            *self.lists.entry(plural.clone()).or_default() += 1;
            return self.list(&plural);
        }
        let (sender, lines) = unbounded();
        watch.lines = Some(sender);
        backlog.into_iter().for_each(|event| watch.send(event));
        (200, Body::from_stream(lines.map(Ok::<_, Infallible>)))
    }

    fn list(&self, plural: &str) -> (u16, Body) {
        (200, json!({"metadata": {"resourceVersion": "1"}, "items": self.objects.get(plural)}).to_string().into())
    }

    fn patch_workflow(&mut self, name: &str, patch: Value) -> (u16, Body) {
        let Some(old) = self.find("workflows", name) else { return refusal(404) };
        let mut new = old.clone();
        json_patch::patch(&mut new, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
            return refusal(409);
        }
        new = self.store("workflows", new);
        self.tell("workflows", "MODIFIED", &new);
        (200, new.to_string().into())
    }

    fn patch_job(&mut self, name: &str, patch: Value, is_dry_run: bool) -> (u16, Body) {
        let Some(old) = self.find("jobs", name) else { return refusal(404) };
        let mut new = old.clone();
        for operation in serde_json::from_value::<Vec<Value>>(patch).unwrap() {
            let current = new.pointer(operation["path"].as_str().unwrap()).unwrap_or(&Value::Null);
            if operation["op"] != "test" {
                json_patch::patch(&mut new, &[serde_json::from_value(operation).unwrap()]).unwrap();
            } else if *current != operation["value"] {
                return refusal(422);
            }
        }
        let written = Job::from_json(&new).unwrap();
        keep_account(&mut new, &written, &Job::from_json(&old).unwrap());
        if !is_dry_run {
            new = self.store("jobs", new);
            self.tell("jobs", "MODIFIED", &new);
        }
        (200, new.to_string().into())
    }
}

fn refusal(code: u16) -> (u16, Body) {
    (code, json!({"status": "Failure", "code": code}).to_string().into())
}
