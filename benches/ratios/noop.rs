//! The floors: a server that takes the same requests and does nothing, and a bare one that only reads each pod and
//! commits a small row for it.

use retryd::internals::convert::{Allowance, objects};
use retryd::internals::domain::kube::Pod;
use retryd::internals::proto::retry_service_server::{RetryService, RetryServiceServer};
use retryd::internals::proto::*;
use sqlx::{Connection, PgConnection};
use tokio::sync::{mpsc, oneshot};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

/// pgbench's row, many at a time.
const INSERT: &str = "INSERT INTO plain SELECT gen_random_uuid(), repeat('x', 300) FROM generate_series(1, $1)";

struct Noop {
    /// Only the bare server has any.
    writers: Vec<mpsc::UnboundedSender<oneshot::Sender<()>>>,
}

#[tonic::async_trait]
impl RetryService for Noop {
    async fn should_retry(
        &self,
        request: Request<ShouldRetryRequest>,
    ) -> Result<Response<ShouldRetryResponse>, Status> {
        if let Some(writer) = fastrand::choice(&self.writers) {
            let allowance = Allowance::new(usize::MAX);
            assert!(objects::one::<Pod>("pod", request.into_inner().pod.as_ref(), &allowance).unwrap().is_some());
            let (reply_to, reply) = oneshot::channel();
            writer.send(reply_to).unwrap();
            reply.await.unwrap();
        }
        Ok(Response::new(ShouldRetryResponse::default()))
    }

    async fn compute_retry_affinity(
        &self,
        _: Request<ComputeRetryAffinityRequest>,
    ) -> Result<Response<ComputeRetryAffinityResponse>, Status> {
        Ok(Response::new(ComputeRetryAffinityResponse::default()))
    }

    async fn explain_placement(
        &self,
        _: Request<ExplainPlacementRequest>,
    ) -> Result<Response<ExplainPlacementResponse>, Status> {
        Err(Status::unimplemented(""))
    }

    async fn get_history(&self, _: Request<GetHistoryRequest>) -> Result<Response<GetHistoryResponse>, Status> {
        Err(Status::unimplemented(""))
    }
}

/// It gathers its batches as retryd does.
async fn write(mut connection: PgConnection, mut queue: mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, 256).await > 0 {
        tokio::task::yield_now().await;
        while !queue.is_empty() {
            queue.recv_many(&mut batch, 256).await;
            tokio::task::yield_now().await;
        }
        sqlx::query(INSERT).bind(batch.len() as i32).execute(&mut connection).await.unwrap();
        batch.drain(..).for_each(|caller| _ = caller.send(()));
    }
}

/// With a database, it is the bare server.
pub async fn serve(database: Option<String>) {
    let mut writers = Vec::new();
    for url in database.iter().cycle().take(2) {
        let (writer, queue) = mpsc::unbounded_channel();
        tokio::spawn(write(PgConnection::connect(url).await.unwrap(), queue));
        writers.push(writer);
    }
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    eprintln!(r#"{{"message": "listening", "address": "{}"}}"#, incoming.local_addr().unwrap());
    Server::builder().serve_with_incoming(RetryServiceServer::new(Noop { writers }), incoming).await.unwrap();
}
