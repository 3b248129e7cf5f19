//! Imports point one way, and the domain is pure. One crate cannot enforce that through Cargo.

use std::path::Path;

use regex::Regex;

/// A module may use those of a lower layer only.
const LAYERS: &[&[&str]] = &[
    &["domain", "proto", "sync"],
    &["store", "files", "telemetry"],
    &["reload"],
    &["service", "access"],
    &["convert", "config"],
    &["grpc", "cluster", "page"],
    &["server"],
    &["cli"],
];

fn source(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => {
            std::fs::read_to_string(path).or_else(|_| std::fs::read_to_string(path.with_extension("rs"))).unwrap()
        }
    }
}

#[test]
fn imports_point_one_way() {
    let import = Regex::new(r"crate::(\w+)").unwrap();
    for (height, module) in
        LAYERS.iter().enumerate().flat_map(|(height, layer)| layer.iter().map(move |module| (height, *module)))
    {
        for found in import.captures_iter(&source(&Path::new("src").join(module))) {
            assert!(
                &found[1] == module || LAYERS[..height].concat().contains(&&found[1]),
                "{module} uses {}",
                &found[1]
            );
        }
    }
}

#[test]
fn the_domain_has_no_io_clock_or_wire_types() {
    let domain = source(Path::new("src/domain"));
    for word in
        ["async ", "tokio", "sqlx", "prost", "tonic", "kube::", "::now()", "std::fs", "std::io", "std::env", "tracing"]
    {
        assert!(!domain.contains(word), "the domain uses {word}");
    }
}
