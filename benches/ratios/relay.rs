//! A TCP relay on loopback that stands for distance, or for a Service in front of replicas.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

pub struct Relay {
    pub address: String,
    /// Each new connection goes to the next of these.
    pub servers: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    pub async fn to(servers: Vec<String>, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), servers: Arc::new(servers.into()) };
        let servers = Arc::clone(&relay.servers);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                servers.lock().unwrap().rotate_left(1);
                let next = servers.lock().unwrap()[0].clone();
                let Ok(server) = TcpStream::connect(next).await else { continue };
                [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
                tokio::spawn(carry(from_client, to_server, round_trip / 2));
                tokio::spawn(carry(from_server, to_client, round_trip / 2));
            }
        });
        relay
    }
}

/// The same database, 200 ms away.
pub async fn distant(url: &str) -> String {
    let address = url.split(['@', '/']).find(|part| part.starts_with("127.0.0.1:")).unwrap();
    url.replace(address, &Relay::to(vec![address.into()], Duration::from_millis(200)).await.address)
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut under_way) = unbounded_channel::<(Instant, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((due, bytes)) = under_way.recv().await {
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            if to.write_all(&bytes).await.is_err() {
                return;
            }
        }
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        _ = sender.send((Instant::now() + delay, buffer[..length].into()));
    }
}
