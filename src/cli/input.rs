//! Opens the files that commands are given, and sorts their objects by kind.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::domain::Invalid;
use crate::domain::engines::{self, WorkflowOutcome};
use crate::domain::key::digest;
use crate::domain::kube::tree::is_of_group;
use crate::domain::kube::{DeviceClass, Event, Host, Limit, Pod, Pool, View, Volume};
use crate::domain::place::{Contents, Inventory};
use crate::domain::policy::Catalog;
use crate::files::{Booleans, Manifests, read_manifests, read_policies, read_small};

/// Smaller files are read before a bar could be.
const SLOW_BYTES: u64 = 4 << 20;

/// The objects of some files.
#[derive(Default)]
pub(super) struct Objects {
    /// Boxed, so that a pod's memory is freed as soon as it has been dealt with.
    pub pods: Vec<Option<Box<Pod>>>,
    pub events: Vec<Event>,
    pub cluster: Contents,
    pub limits: Vec<Arc<Limit>>,
    pub outcomes: Vec<WorkflowOutcome>,
    pub other_kinds: Vec<String>,
    /// What could not be read, each with its file.
    pub problems: Vec<String>,
}

enum Object {
    Pod(Box<Pod>),
    Event(Box<Event>),
    Host(Arc<Host>),
    Pool(Arc<Pool>),
    Volume(Arc<Volume>),
    DeviceClass(Arc<DeviceClass>),
    Limit(Arc<Limit>),
    Workflow(String, Box<WorkflowOutcome>),
    Other(String),
    Bad(String),
}

impl From<Value> for Object {
    fn from(json: Value) -> Self {
        let kind = kind_of(&json);
        if let Some(outcome) = engines::outcome(kind, &json) {
            return Self::Workflow(kind.into(), outcome.into());
        }
        let read = || -> Result<Self, Invalid> {
            Ok(match kind {
                _ if !is_of_group(&json, &["", "events.k8s.io", "karpenter.sh", "resource.k8s.io"]) => {
                    Self::Other(kind.into())
                }
                "Pod" => Self::Pod(Box::new(Pod::from_json(&json)?.slim())),
                "Event" => Self::Event(Box::new(Event::from_json(&json)?)),
                "Node" => Self::Host(Host::from_json(&json)?.admitted()?),
                "NodePool" => Self::Pool(Pool::from_json(&json)?.admitted()?),
                "PersistentVolume" | "PersistentVolumeClaim" => Self::Volume(Volume::from_json(&json)?.admitted()?),
                "DeviceClass" => Self::DeviceClass(DeviceClass::from_json(&json)?.admitted()?),
                "LimitRange" | "ResourceQuota" => Self::Limit(Limit::from_json(&json)?.admitted()?),
                other => Self::Other(other.into()),
            })
        };
        read().unwrap_or_else(|invalid| Self::Bad(format!("{kind} {}: {invalid}", name_of(&json))))
    }
}

/// The items of an API server's list have no kind, so theirs is told by their fields.
pub(super) fn kind_of(json: &Value) -> &str {
    let has = |pointer: &str| json.pointer(pointer).is_some();
    json["kind"].as_str().filter(|kind| !kind.is_empty()).unwrap_or_else(|| {
        if has("/spec/containers") || has("/status/containerStatuses") || has("/spec/nodeName") {
            "Pod"
        } else if has("/involvedObject") || has("/regarding") {
            "Event"
        } else if has("/status/allocatable") || has("/status/nodeInfo") {
            "Node"
        } else if has("/spec/template/spec/requirements") {
            "NodePool"
        } else if has("/spec/claimRef") || has("/spec/volumeName") || has("/spec/accessModes") {
            "PersistentVolume"
        } else if has("/spec/template/spec/containers") {
            "Job"
        } else if has("/status/phase") {
            "Pod"
        } else {
            "object without a kind"
        }
    })
}

pub(super) fn name_of(json: &Value) -> &str {
    ["name", "generateName"].iter().find_map(|key| json["metadata"][key].as_str()).unwrap_or("(unnamed)")
}

pub(super) fn shown(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The paths, with each folder replaced by the JSON and YAML files below it.
pub(super) fn files_among(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot list {}", path.display()))?;
        entries.retain(|entry| {
            let is_a_manifest =
                entry.extension().is_some_and(|ending| ["json", "yaml", "yml"].iter().any(|known| ending == *known));
            let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden && if entry.is_dir() { !entry.is_symlink() } else { is_a_manifest }
        });
        entries.sort();
        files.extend(files_among(&entries)?);
    }
    Ok(files)
}

/// The objects of a file, where `-` is standard input. What cannot be read is added to `problems`.
pub(super) fn read<T: From<Value>>(path: &Path, booleans: Booleans, problems: &mut Vec<String>) -> Vec<T> {
    match open_and_read(path, booleans) {
        Ok(read) => {
            problems.extend(read.problems.iter().map(|problem| format!("{}: {problem}", shown(path))));
            read.objects
        }
        Err(error) => {
            problems.push(format!("{error:#}"));
            Vec::new()
        }
    }
}

/// For the end of a command: it fails if any input could not be read, whatever it made of the rest.
pub(super) fn complain(problems: &[String]) -> anyhow::Result<()> {
    let Some((last, others)) = problems.split_last() else { return Ok(()) };
    others.iter().for_each(|problem| super::print_error(problem));
    bail!("{last}")
}

fn open_and_read<T: From<Value>>(path: &Path, booleans: Booleans) -> anyhow::Result<Manifests<T>> {
    let (input, size): (Box<dyn Read>, _) = if path != Path::new("-") {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let size = file.metadata()?.len();
        (Box::new(file), Some(size))
    } else if std::io::stdin().is_terminal() {
        bail!("there is no input; name a file, or pipe in `kubectl get … -o json`");
    } else {
        (Box::new(std::io::stdin()), None)
    };
    // Bars are drawn only on a terminal.
    let progress = match size {
        Some(..SLOW_BYTES) => ProgressBar::hidden(),
        Some(size) => ProgressBar::new(size)
            .with_style(ProgressStyle::with_template("reading {bar:30} {bytes} of {total_bytes}")?),
        None => ProgressBar::no_length().with_style(ProgressStyle::with_template("reading {bytes}")?),
    };
    let objects = read_manifests(progress.wrap_read(input), booleans);
    progress.finish_and_clear();
    objects.with_context(|| shown(path))
}

impl Objects {
    /// Fails unless all of them can be read.
    pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let all = Self::read_what_can_be(paths)?;
        complain(&all.problems).map(|()| all)
    }

    pub(super) fn read_what_can_be(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut all = Self::default();
        for path in files_among(paths)? {
            let objects = read(&path, Booleans::TrueAndFalse, &mut all.problems);
            all.extend(objects, &shown(&path));
        }
        all.drop_repeats();
        Ok(all)
    }

    fn extend(&mut self, objects: impl IntoIterator<Item = Object>, file: &str) {
        for object in objects {
            match object {
                Object::Pod(pod) => self.pods.push(Some(pod)),
                Object::Event(event) => self.events.push(*event),
                Object::Host(host) => self.cluster.hosts.push(host),
                Object::Pool(pool) => self.cluster.pools.push(pool),
                Object::Volume(volume) => self.cluster.volumes.push(volume),
                Object::DeviceClass(class) => self.cluster.device_classes.push(class),
                Object::Limit(limit) => self.limits.push(limit),
                Object::Workflow(kind, outcome) => {
                    self.outcomes.push(*outcome);
                    self.note_kind(kind);
                }
                Object::Other(kind) => self.note_kind(kind),
                Object::Bad(problem) => self.problems.push(format!("{file}: {problem}")),
            }
        }
    }

    fn note_kind(&mut self, kind: String) {
        if !self.other_kinds.contains(&kind) {
            self.other_kinds.push(kind);
        }
    }

    /// Dumps that were joined may each hold the same object. The last is the newest, unless an earlier pod had ended.
    fn drop_repeats(&mut self) {
        let hosts = &mut self.cluster.hosts;
        let mut names = HashSet::new();
        hosts.reverse();
        hosts.retain(|host| names.insert(host.name().to_owned()));
        hosts.reverse();

        let mut places = HashMap::new();
        for index in 0..self.pods.len() {
            let Some(pod) = self.pods[index].take() else { continue };
            let meta = &pod.metadata;
            let created = meta.creation_timestamp.map(|time| time.to_string()).unwrap_or_default();
            let id = digest(&[&meta.uid, &meta.namespace, &meta.name, &created]);
            let is_anonymous = meta.uid.is_empty() && meta.name.is_empty();
            let place = &mut self.pods[if is_anonymous { index } else { *places.entry(id).or_insert(index) }];
            if pod.status.is_terminal() || !place.as_ref().is_some_and(|earlier| earlier.status.is_terminal()) {
                *place = Some(pod);
            }
        }
        self.pods.retain(Option::is_some);
    }

    fn inventory(self) -> anyhow::Result<Option<Inventory>> {
        let has_any = !self.cluster.hosts.is_empty() || !self.cluster.pools.is_empty();
        Ok(has_any.then(|| Inventory::new(self.cluster)).transpose()?)
    }

    /// `paths` are where the objects came from.
    pub(super) fn into_inventory(self, paths: &[PathBuf]) -> anyhow::Result<Inventory> {
        let names = paths.iter().map(|path| shown(path)).collect::<Vec<_>>().join(", ");
        self.inventory()?
            .with_context(|| format!("{names}: there is no Node or NodePool; use `kubectl get nodes -o json`"))
    }
}

pub(super) fn inventory(paths: &[PathBuf]) -> anyhow::Result<Inventory> {
    Objects::read(paths)?.into_inventory(paths)
}

/// The Nodes and NodePools among these objects, if there are any.
pub(super) fn inventory_among(objects: impl Iterator<Item = Value>) -> anyhow::Result<Option<Inventory>> {
    let mut all = Objects::default();
    all.extend(objects.filter(|object| matches!(kind_of(object), "Node" | "NodePool")).map(Object::from), "");
    all.drop_repeats();
    all.inventory()
}

/// With its warnings.
pub(super) fn policy_file(path: &Path) -> anyhow::Result<(Catalog, Vec<String>)> {
    read_policies(path, &read_small(path)?)
}
