//! The servers that a benchmark starts.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;
use tonic::transport::Channel;

pub struct Process {
    child: Child,
    lines: Mutex<Receiver<Value>>,
    address: String,
    /// Empty if it serves no page.
    http_address: String,
}

pub fn retryd() -> Command {
    Command::new(env!("CARGO_BIN_EXE_retryd"))
}

/// Waits until the store's index has no backlog, which would take CPU from the next figure.
pub fn index_all(url: &str) {
    assert!(retryd().args(["migrate", "--database", url]).stdout(Stdio::null()).status().unwrap().success());
}

impl Process {
    pub fn serve(database: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::start(change(retryd().args([
            "serve",
            "--listen=127.0.0.1:0",
            "--log-format=json",
            "--database",
            database,
        ])))
    }

    pub fn noop() -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).arg("--noop-server"))
    }

    pub fn bare(database: &str) -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).args(["--noop-server", database]))
    }

    /// The command must log its address as retryd does.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (log, (sender, lines)) = (BufReader::new(child.stderr.take().unwrap()), channel());
        std::thread::spawn(move || {
            log.lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap_or_default()))
        });
        let mut process = Self { child, lines: lines.into(), address: String::new(), http_address: String::new() };
        let mut line = process.await_log("listening");
        if line["flag"] == "--http-listen" {
            process.http_address = line["address"].as_str().unwrap().into();
            line = process.await_log("listening");
        }
        process.address = line["address"].as_str().unwrap().into();
        process
    }

    pub fn await_log(&self, message: &str) -> Value {
        std::iter::repeat_with(|| self.lines.lock().unwrap().recv_timeout(Duration::from_secs(120)).unwrap())
            .find(|line| line["message"] == message)
            .unwrap()
    }

    /// In any order.
    pub fn await_logs(&self, messages: &[&str]) {
        let mut missing = messages.to_vec();
        while !missing.is_empty() {
            let line = self.lines.lock().unwrap().recv_timeout(Duration::from_secs(120)).unwrap();
            missing.retain(|message| line["message"] != *message);
        }
    }

    /// As a rollout would.
    pub fn shut_down(mut self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.id())]).status().unwrap().success());
        self.child.wait().unwrap();
    }

    pub async fn channel(&self) -> Channel {
        Channel::from_shared(format!("http://{}", self.address)).unwrap().connect().await.unwrap()
    }

    /// The whole response, from its status line on, after any redirect.
    pub fn get(&self, path: &str) -> String {
        let mut stream = std::net::TcpStream::connect(&self.http_address).unwrap();
        stream
            .write_all(format!("GET {path} HTTP/1.1\r\nHost: retryd\r\nConnection: close\r\n\r\n").as_bytes())
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let moved_to =
            response.lines().take_while(|line| !line.is_empty()).find_map(|line| line.strip_prefix("location: "));
        moved_to.map_or(response.clone(), |query| self.get(&format!("/{query}")))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_mb(&self) -> f64 {
        megabytes(self.child.id(), "VmRSS").unwrap()
    }

    pub fn peak_mb(&self) -> f64 {
        megabytes(self.child.id(), "VmHWM").unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().nth(1)?.parse::<f64>().ok()?
            * 1024.0
            / 1e6,
    )
}
