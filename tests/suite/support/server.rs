//! The real binary, serving on a free port.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Deref;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};

use super::*;

pub struct Server {
    child: Child,
    log: Arc<Mutex<String>>,
    client: Client,
    pub address: String,
    _database: Option<Database>,
}

pub fn serve(url: &str, flags: &[&str]) -> Command {
    // Another build, to show that a test fails on it.
    let mut command = std::env::var_os("TEST_SERVER_BINARY").map_or_else(retryd, Command::new);
    command.args(["serve", "--log-format=json", "--database", url]).args(flags).env("RETRYD_LISTEN", "127.0.0.1:0");
    command.args(url.contains(pooler::TRANSACTION_POOL).then_some("--database-pooled"));
    command
}

impl Server {
    /// On an SQLite file of its own.
    pub fn new(flags: &[&str]) -> Self {
        let database = Database::sqlite();
        let mut server = Self::on(&database.url, flags);
        server._database = Some(database);
        server
    }

    pub fn on(url: &str, flags: &[&str]) -> Self {
        Self::start(&mut serve(url, flags))
    }

    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), Arc::new(Mutex::new(String::new())));
        let kept = Arc::clone(&log);
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| *kept.lock().unwrap() += &(line + "\n"))
        });
        let mut server =
            Self { child, log, client: Client::new("127.0.0.1:1"), address: String::new(), _database: None };
        server.address = eventually("the server listens", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the server ended");
            server.address_of("--listen")
        });
        server.client = Client::new(&server.address);
        server
    }

    pub fn address_of(&self, flag: &str) -> Option<String> {
        let line = self
            .log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|line| line["flag"] == flag)?;
        Some(line["address"].text())
    }

    pub fn webhook_port(&self) -> u16 {
        self.address_of("--webhook-listen").unwrap().rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        until(&format!("the log says {text}"), || self.log().contains(text));
    }

    /// The whole response of `--http-listen`, from its status line on, after any redirect.
    pub fn get(&self, path: &str, header: &str) -> String {
        let (mut stream, mut response) =
            (std::net::TcpStream::connect(self.address_of("--http-listen").unwrap()).unwrap(), String::new());
        write!(
            stream,
            "GET {path} HTTP/1.1\r\nHost: retryd\r\nConnection: close\r\n{header}{}\r\n",
            if header.is_empty() { "" } else { "\r\n" }
        )
        .unwrap();
        stream.read_to_string(&mut response).unwrap();
        let moved_to =
            response.lines().take_while(|line| !line.is_empty()).find_map(|line| line.strip_prefix("location: "));
        moved_to.map_or(response.clone(), |query| self.get(&format!("/{query}"), header))
    }

    /// The value of one series; 0 if it has none yet.
    pub fn metric(&self, series: &str) -> f64 {
        self.get("/metrics", "").lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(0.0)
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the server exits", || self.child.try_wait().unwrap())
    }
}

pub fn signal(pid: u32, name: &str) {
    printed(Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]), "");
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            self.log().lines().rev().take(20).for_each(|line| eprintln!("{line}"));
        }
    }
}
