//! What the manual shows must work.

use std::path::{Path, PathBuf};

use regex::Regex;
use retryd::internals::proto::POOL;

use crate::support::lab::Background;
use crate::support::*;

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .chain(["README.md".into(), "CONTRIBUTING.md".into()])
        .collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    Regex::new(&format!("(?s)```{language}\n(.*?)```"))
        .unwrap()
        .captures_iter(page)
        .map(|block| block[1].to_owned())
        .collect()
}

fn policy_files() -> Vec<String> {
    let in_pages = pages()
        .into_iter()
        .flat_map(|page| blocks(&read(page), "yaml"))
        .filter(|block| block.lines().any(|line| line == "policies:"));
    in_pages.chain([read("examples/policies.yaml")]).collect()
}

/// `cargo run --` is this build's binary, and the default port a free one, so that tests can run side by side.
#[test]
#[ignore = "needs grpcurl: run scripts/test"]
fn the_readmes_commands_print_what_it_shows() {
    let (readme, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(std::fs::canonicalize("examples").unwrap(), folder.path().join("examples")).unwrap();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let shell = |line: &str| {
        let mut command = Command::new("sh");
        let line = line
            .replace("cargo run --", concat!("exec ", env!("CARGO_BIN_EXE_retryd")))
            .replace("127.0.0.1:50051", &address);
        command
            .args(["-c", &line])
            .current_dir(&folder)
            .env("RETRYD_LISTEN", &address)
            .env_remove("DATABASE_URL")
            .stderr(Stdio::null());
        command
    };
    let (commands, mut servers, mut output) =
        (blocks(&readme, "sh").concat().replace("\\\n", ""), Vec::new(), String::new());
    for line in commands.lines().map(|line| line.split(" #").next().unwrap().trim()) {
        match line {
            "cargo run -- serve" => {
                servers.push(Background(shell(line).spawn().unwrap()));
                until("it serves", || Client::new(&address).is_serving(""));
            }
            // One is running this, and `page` runs the other.
            "scripts/test" | "cargo run -- demo" => {}
            _ => output += &printed(&mut shell(line), ""),
        }
    }
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let shown = [blocks(&readme, "json"), blocks(&readme, "text")].concat();
    assert!(shown.len() >= 3);
    shown
        .iter()
        .flat_map(|block| block.split('…'))
        .map(squeezed)
        .for_each(|part| assert_contains!(squeezed(&output), part.trim_matches(',')));
    for (example, method) in [("should-retry-outcome", "ShouldRetry"), ("get-history", "GetHistory")] {
        assert_contains!(
            printed(
                &mut shell(&format!(
                    "grpcurl -plaintext -d @ {address} retryd.v1.RetryService/{method} < examples/{example}.json"
                )),
                ""
            ),
            "VERDICT_RETRY"
        );
    }
}

#[test]
fn every_policy_example_loads_without_a_warning() {
    assert!(policy_files().len() >= 5);
    policy_files().iter().for_each(|contents| {
        drop(printed(retryd().args(["policy", "check", "--strict", &File::new(contents).path]), ""))
    });
}

#[test]
fn the_schema_and_the_reference_have_every_policy_field() {
    let (schema, reference) = (printed(retryd().args(["policy", "schema"]), ""), read("docs/policies.md"));
    for message in POOL.get_file_by_name("retryd/v1/policy.proto").unwrap().messages() {
        for field in message.fields() {
            assert_contains!(schema, format!("\"{}\":", field.name()));
            assert_contains!(reference, field.name());
        }
    }
    for cause in POOL.get_enum_by_name("retryd.v1.Cause").unwrap().values().skip(1) {
        [&schema, &read("docs/classification.md")]
            .into_iter()
            .for_each(|text| assert_contains!(*text, cause.name().trim_start_matches("CAUSE_")));
    }
}

#[test]
#[ignore = "needs Python: run scripts/test"]
fn the_schema_accepts_the_examples_and_refuses_a_typo() {
    let script = "import json, sys, jsonschema, yaml; jsonschema.validate(yaml.safe_load(sys.stdin), json.load(open('schema/policies.schema.json')))";
    policy_files().iter().for_each(|contents| drop(printed(python().args(["-c", script]), contents)));
    assert_contains!(run_with(python().args(["-c", script]), "policies: {a: {user_limt: 1}}").stderr, "user_limt");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^)#]+)").unwrap();
    for page in pages() {
        for target in link.captures_iter(&read(&page)).filter(|target| !target[1].starts_with("http")) {
            assert!(page.parent().unwrap().join(&target[1]).exists(), "{} links to {}", page.display(), &target[1]);
        }
        assert!(
            page.ends_with("README.md") || read("README.md").contains(page.to_str().unwrap()),
            "{}",
            page.display()
        );
    }
}
