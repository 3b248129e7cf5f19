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
        .chain(["README.md".into(), "CONTRIBUTING.md".into(), "CHANGELOG.md".into()])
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
    let address = free_address();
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
#[ignore = "needs Python: run scripts/test"]
fn the_python_clients_example_prints_what_its_page_shows() {
    let page = read("docs/clients.md");
    let server = Server::new(&[]);
    let mut command = from_airflows_environment("python");
    let output = printed(command.env("RETRYD_ADDRESS", &server.address), &blocks(&page, "python")[0]);
    assert_eq!(output, blocks(&page, "text")[0]);
}

#[test]
fn every_policy_example_loads_without_a_warning() {
    assert!(policy_files().len() >= 5);
    policy_files().iter().for_each(|contents| {
        drop(printed(retryd().args(["policy", "check", "--strict", &File::new(contents).path]), ""))
    });
}

#[test]
fn the_schema_file_is_the_one_that_the_reader_derives() {
    let derived = printed(retryd().args(["policy", "schema"]), "");
    assert!(derived == read("schema/policies.schema.json"), "run: retryd policy schema > schema/policies.schema.json");
}

/// The names in code in the first column of a page's tables. Prose does not count.
fn tabled(page: &str) -> Vec<String> {
    let code = Regex::new("`([^`]+)`").unwrap();
    let text = read(page);
    let cells = text.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let names = |cell: &str| -> Vec<String> {
        // "`backoff`: `initial`, `max`" lists a group's fields.
        let group = cell.split_once(": ").map(|(group, _)| group.trim_matches('`'));
        let bare = code.captures_iter(cell).map(|name| name[1].to_owned());
        bare.flat_map(|name| [group.map(|group| format!("{group}.{name}")), Some(name)]).flatten().collect()
    };
    cells.flat_map(names).collect()
}

/// The dotted paths of a message's fields, down to those that hold no message of the policy's own.
fn leaves(message: &prost_reflect::MessageDescriptor) -> Vec<String> {
    let of_field = |field: prost_reflect::FieldDescriptor| match field.kind().as_message() {
        Some(inner) if inner.package_name() == "retryd.v1" && !field.is_list() => {
            leaves(inner).iter().map(|leaf| format!("{}.{leaf}", field.name())).collect()
        }
        _ => vec![field.name().to_owned()],
    };
    message.fields().flat_map(of_field).collect()
}

#[test]
fn the_reference_has_a_row_for_every_policy_field_and_cause() {
    let rows = tabled("docs/policies.md");
    let rule = leaves(&POOL.get_message_by_name("retryd.v1.Rule").unwrap());
    let fields = [leaves(&POOL.get_message_by_name("retryd.v1.Policy").unwrap()), rule].concat();
    let has_row = |field: &&String| rows.iter().any(|row| row == field.trim_start_matches("when."));
    assert_eq!(fields.iter().filter(|field| !has_row(field)).collect::<Vec<_>>(), [""; 0]);
    let page = read("docs/classification.md");
    let by_fault = page.split("\n\n").find(|block| block.starts_with("| Fault | Causes |")).unwrap();
    for cause in POOL.get_enum_by_name("retryd.v1.Cause").unwrap().values().skip(1) {
        assert_eq!(by_fault.matches(&format!("`{}`", &cause.name()["CAUSE_".len()..])).count(), 1, "{}", cause.name());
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
