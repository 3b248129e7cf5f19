pub mod build;
pub mod certificates;
pub mod client;
pub mod database;
pub mod guide;
pub mod lab;
pub mod pooler;
pub mod proxy;
pub mod receiver;
pub mod server;

use std::io::Write;
pub use std::process::{Command, Output, Stdio};
pub use std::time::{Duration, Instant};

pub use build::*;
pub use client::{Client, Step};
pub use database::Database;
pub use serde_json::{Value, json};
pub use server::Server;
pub use tonic::Code;

/// Makes a test for each store of `fn name(database: &Database)`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&$crate::support::Database::sqlite()) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs Postgres: run scripts/test"] fn $test() { super::$test(&$crate::support::Database::postgres()) })*
        }
    };
}

/// The same through PgBouncer, in each of its modes.
macro_rules! through_poolers {
    ($($test:ident),* $(,)?) => {
        mod session_pool {
            use $crate::support::{Database, pooler::Route};
            $(#[test] #[ignore = "needs PgBouncer: run scripts/test"] fn $test() { super::$test(&Database::postgres().by(Route::SessionPool)) })*
        }
        mod transaction_pool {
            use $crate::support::{Database, pooler::Route};
            $(#[test] #[ignore = "needs PgBouncer: run scripts/test"] fn $test() { super::$test(&Database::postgres().by(Route::TransactionPool)) })*
        }
    };
}

/// The same with the statements that are for Citus.
macro_rules! as_if_sharded {
    ($($test:ident),* $(,)?) => {
        mod sharded {
            $(#[test] #[ignore = "needs Postgres: run scripts/test"] fn $test() { super::$test(&$crate::support::Database::posing_as_citus()) })*
        }
    };
}

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        on_both_stores!($($test),*);
        through_poolers!($($test),*);
        as_if_sharded!($($test),*);
    };
}

macro_rules! assert_contains {
    ($text:expr, $part:expr) => {{
        let (text, part) = ($crate::support::Text::text(&$text), &$part);
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }};
}

pub trait Text {
    fn text(&self) -> String;
}

impl Text for Value {
    fn text(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), String::from)
    }
}

impl Text for String {
    fn text(&self) -> String {
        self.clone()
    }
}

impl Text for Vec<u8> {
    fn text(&self) -> String {
        String::from_utf8_lossy(self).into()
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

/// Polls until there is a value. The deadline is generous: it only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        match poll() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "gave up waiting until {what}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// For a program that must be told its port.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn retryd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_retryd"));
    command.env_remove("DATABASE_URL");
    command
}

pub fn python() -> Command {
    let mut command = Command::new(std::env::var("TEST_PYTHON").expect("TEST_PYTHON is not set; run scripts/test"));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// A program of the Python environment that has Airflow, the Kubernetes client and retryd's own client.
pub fn from_airflows_environment(program: &str) -> Command {
    let folder = std::env::var("TEST_AIRFLOW_BIN").expect("TEST_AIRFLOW_BIN is not set; run scripts/test");
    Command::new(format!("{folder}/{program}"))
}

pub fn run_with(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    child.wait_with_output().unwrap()
}

/// What a command that must succeed prints.
#[track_caller]
pub fn printed(command: &mut Command, input: impl AsRef<[u8]>) -> String {
    let output = run_with(command, input);
    assert!(output.status.success(), "{command:?} failed:\n{}{}", output.stdout.text(), output.stderr.text());
    output.stdout.text()
}

/// A file in a folder of its own, which lasts as long as this does.
pub struct File {
    _folder: tempfile::TempDir,
    pub path: String,
}

impl File {
    pub fn new(contents: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = Self { path: folder.path().join("file").display().to_string(), _folder: folder };
        file.replace(contents);
        file
    }

    /// By swapping a symlink, as the kubelet updates a ConfigMap.
    pub fn replace(&self, contents: impl AsRef<[u8]>) {
        let (data, link) = (format!("{}.{}", self.path, fresh()), format!("{}.new", self.path));
        std::fs::write(&data, contents).unwrap();
        std::os::unix::fs::symlink(data, &link).unwrap();
        std::fs::rename(link, &self.path).unwrap();
    }
}

/// The ways in which editors and shells save a text.
pub fn saved_every_way(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let (crlf, marked) = (text.replace('\n', "\r\n"), format!("\u{feff}{text}"));
    vec![
        crlf.clone().into(),
        marked.clone().into(),
        utf16(format!("\u{feff}{crlf}"), u16::to_le_bytes),
        utf16(marked, u16::to_be_bytes),
        utf16(crlf, u16::to_le_bytes),
        format!("\n{text}\n\n").into(),
    ]
}
