//! A TCP proxy on loopback that can hold back or lose what a server sends, or share connections between servers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Every reply takes this long, as from another zone.
    Delay(Duration),
    /// Replies wait on every connection whose last request held this text.
    Hold(&'static str),
    /// Once: the connection is cut in place of the reply to a request that held this text.
    LoseReply(&'static str),
}

pub struct Proxy {
    pub port: u16,
    servers: Arc<Mutex<Vec<u16>>>,
    fault: Arc<Mutex<Fault>>,
    stopped: Arc<AtomicBool>,
    /// One for each connection so far.
    are_silent: Arc<Mutex<Vec<Arc<AtomicBool>>>>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            servers: Arc::new(Mutex::new(vec![port])),
            fault: Arc::new(Mutex::new(Fault::None)),
            stopped: Arc::default(),
            are_silent: Arc::default(),
        };
        let (fault, stopped) = (Arc::clone(&proxy.fault), Arc::clone(&proxy.stopped));
        let (servers, are_silent) = (Arc::clone(&proxy.servers), Arc::clone(&proxy.are_silent));
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok).take_while(|_| !stopped.load(SeqCst)) {
                let mut servers = servers.lock().unwrap();
                servers.rotate_left(1);
                let is_silent = Arc::<AtomicBool>::default();
                are_silent.lock().unwrap().push(Arc::clone(&is_silent));
                TcpStream::connect(("127.0.0.1", servers[0]))
                    .into_iter()
                    .for_each(|server| relay(&client, &server, Arc::clone(&fault), Arc::clone(&is_silent)));
            }
        });
        proxy
    }

    /// Each new connection goes to the next of these ports.
    pub fn balance_between(&self, ports: Vec<u16>) {
        *self.servers.lock().unwrap() = ports;
    }

    pub fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    /// As when a host dies: the open connections get no reply and no reset. New ones work.
    pub fn go_silent(&self) {
        self.are_silent.lock().unwrap().iter().for_each(|is_silent| is_silent.store(true, SeqCst));
    }

    pub fn has_struck(&self) -> bool {
        *self.fault.lock().unwrap() == Fault::None
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Fault::None);
        self.stopped.store(true, SeqCst);
        self.are_silent.lock().unwrap().iter().for_each(|is_silent| is_silent.store(false, SeqCst));
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(client: &TcpStream, server: &TcpStream, fault: Arc<Mutex<Fault>>, is_silent: Arc<AtomicBool>) {
    let request = Arc::new(Mutex::new(String::new()));
    let last = Arc::clone(&request);
    pump(client, server, move |bytes| {
        *request.lock().unwrap() = String::from_utf8_lossy(bytes).into();
        true
    });
    pump(server, client, move |_| {
        loop {
            let (mut fault, last) = (fault.lock().unwrap(), last.lock().unwrap());
            match *fault {
                _ if is_silent.load(SeqCst) => drop((fault, last)),
                Fault::Hold(text) if last.contains(text) => drop((fault, last)),
                Fault::Delay(time) => {
                    drop((fault, last));
                    std::thread::sleep(time);
                    return true;
                }
                Fault::LoseReply(text) if last.contains(text) => {
                    return std::mem::replace(&mut *fault, Fault::None) == Fault::None;
                }
                _ => return true,
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    });
}

fn pump(from: &TcpStream, to: &TcpStream, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to, mut buffer) = (from.try_clone().unwrap(), to.try_clone().unwrap(), vec![0; 1 << 16]);
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        [from, to].iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    });
}
