//! Imports point one way, and the domain is pure. One crate cannot enforce that through Cargo.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A module may use those of a lower layer only.
const LAYERS: &[&[&str]] = &[
    &["domain", "proto", "sync", "clock"],
    &["store", "files", "telemetry"],
    &["reload"],
    &["service", "access"],
    &["convert", "config"],
    &["grpc", "cluster", "page", "notifier"],
    &["server"],
    &["cli"],
];

const DOMAIN_LAYERS: &[&[&str]] = &[
    &["text", "time", "quantity"],
    &["invalid"],
    &["key", "vocabulary", "pattern"],
    &["kube", "settings", "throttle"],
    &["signatures"],
    &["observe"],
    &["history", "expression"],
    &["stamp", "outage"],
    &["engines", "explain"],
    &["policy", "gang", "workload"],
    &["report", "place"],
    &["hang", "notice", "saving"],
    &["decide", "fleet", "lint", "watch"],
    &["stamping", "handover", "replay", "unrecorded", "hold"],
];

/// A file of `src/` without its tests.
struct Source {
    /// Its module's path from the crate's root.
    module: Vec<String>,
    code: String,
}

fn sources(path: &Path) -> Vec<Source> {
    let is_a_test =
        path.file_stem().is_some_and(|name| ["tests", "testing", "scripted"].iter().any(|test| name == *test));
    if is_a_test || path.extension().is_some_and(|kind| kind != "rs") {
        return Vec::new();
    }
    if let Ok(entries) = std::fs::read_dir(path) {
        return entries.flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path.with_extension("rs")).unwrap();
    let parts =
        path.with_extension("").iter().skip(1).map(|part| part.to_str().unwrap().to_owned()).collect::<Vec<_>>();
    let module = parts.into_iter().filter(|part| part != "mod" && part != "lib").collect();
    vec![Source { module, code: text.split("#[cfg(test)]\nmod tests {").next().unwrap().into() }]
}

fn source(module: &str) -> String {
    sources(&Path::new("src").join(module)).into_iter().map(|source| source.code).collect()
}

/// The paths that `a::{b, c::{d, e}}` stands for.
fn expand(tree: &str) -> Vec<String> {
    let Some(close) = tree.find('}') else { return tree.split(',').map(String::from).collect() };
    let open = tree[..close].rfind('{').unwrap();
    let start = tree[..open].rfind([',', '{']).map_or(0, |at| at + 1);
    let leaves: Vec<_> = tree[open + 1..close].split(',').map(|leaf| format!("{}{leaf}", &tree[start..open])).collect();
    expand(&format!("{}{}{}", &tree[..start], leaves.join(","), &tree[close + 1..]))
}

impl Source {
    /// Every path in it that starts with `crate` or `super`, from the crate's root.
    fn paths(&self) -> Vec<Vec<String>> {
        let path = Regex::new(r"use ((?:crate|super)::[^;]*);|[ (&<]((?:crate|super)(?:::\w+)+)").unwrap();
        let code = self.code.replace("pub(in ", "");
        let trees = path.captures_iter(&code).map(|found| found.extract::<1>().1[0].replace([' ', '\n'], ""));
        let absolute = |path: String| {
            let mut module = self.module.clone();
            for part in path.split("::") {
                match part {
                    "crate" => module.clear(),
                    "super" => _ = module.pop(),
                    _ => module.push(part.into()),
                }
            }
            module
        };
        trees.flat_map(|tree| expand(&tree)).map(absolute).collect()
    }

    /// The child module from which it re-exports a name.
    fn origin_of(&self, name: &str) -> Option<String> {
        let export = Regex::new(&format!(r"use (?:self::)?(\w+)::[^;]*\b{name}\b[^;]*;")).unwrap();
        export.captures_iter(&self.code).map(|found| found[1].to_owned()).next()
    }
}

/// For each child of the folder's module, the other children that it uses.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let all = sources(&Path::new("src").join(folder));
    let parent: Vec<String> = folder.split_terminator('/').map(String::from).collect();
    let root = all.iter().find(|source| source.module == parent).unwrap();
    let child = |path: &[String]| path.strip_prefix(&parent[..])?.first().cloned();
    let children: BTreeSet<_> = all.iter().filter_map(|source| child(&source.module)).collect();
    let mut imports: BTreeMap<_, BTreeSet<_>> = children.iter().map(|name| (name.clone(), BTreeSet::new())).collect();
    for source in &all {
        let Some(user) = child(&source.module) else { continue };
        for name in source.paths().iter().filter_map(|path| child(path)).filter(|name| !name.is_empty()) {
            let used = if children.contains(&name) { Some(name) } else { root.origin_of(&name) };
            imports.get_mut(&user).unwrap().extend(used.filter(|used| *used != user && children.contains(used)));
        }
    }
    imports
}

#[test]
fn braces_hide_no_import() {
    let code = "use super::{a, b::{C, d::E}};\nfn f() { crate::g::h() }".into();
    let paths = Source { module: vec!["x".into(), "y".into()], code }.paths();
    assert_eq!(paths.iter().map(|path| path.join("/")).collect::<Vec<_>>(), ["x/a", "x/b/C", "x/b/d/E", "g/h"]);
}

#[test]
fn imports_point_one_way() {
    for (folder, layers) in [("", LAYERS), ("domain", DOMAIN_LAYERS)] {
        let height = |module: &str| {
            layers.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module} has no layer"))
        };
        for (user, used) in imports(folder).into_iter().filter(|(user, _)| user != "main") {
            let own = height(&user);
            used.iter().for_each(|used| assert!(height(used) < own, "{user} uses {used}"));
        }
    }
}

#[test]
fn the_files_of_a_module_use_each_other_without_circles() {
    for folder in ["store", "cli", "cluster", "cluster/cache", "domain/observe", "domain/expression"] {
        let mut left = imports(folder);
        while let Some(leaf) = left.keys().find(|name| left[*name].iter().all(|used| !left.contains_key(used))) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "in {folder}: {left:#?}");
    }
}

#[test]
fn adapters_reach_the_store_only_through_the_service() {
    for adapter in ["convert", "grpc", "cluster", "page", "notifier", "cli"] {
        assert!(!imports("")[adapter].contains("store"), "{adapter}");
    }
}

#[test]
fn there_is_one_clock_and_only_the_service_and_explain_decide() {
    for module in LAYERS.concat() {
        let code = source(module);
        assert_eq!(code.contains("Timestamp::now"), module == "clock", "{module}");
        assert_eq!(
            code.contains("domain::decide::{Decision, decide") || code.contains("domain::decide::decide"),
            ["service", "cli"].contains(&module),
            "{module}"
        );
    }
}

#[test]
fn the_domain_has_no_io_clock_or_wire_types() {
    let forbidden = r"async |tokio|sqlx|prost|tonic|[ (]kube::|::now\(\)|std::(fs|io|env)|tracing";
    let domain = source("domain");
    assert_eq!(Regex::new(forbidden).unwrap().find(&domain).map(|found| found.as_str()), None);
}
