//! The two pools of connections, and the deadlines of their statements.
//!
//! Lists and reports have a small pool of their own. However many there are, and even once abandoned, they hold up no
//! other call.

use std::time::Duration;

use sqlx::Pool;
use sqlx::pool::PoolOptions;

/// Short enough for a call to fail within five seconds.
pub(super) const DEADLINE: Duration = Duration::from_secs(3);
pub(super) const LONG_DEADLINE: Duration = Duration::from_secs(25);
const CALL_CONNECTIONS: u32 = 6;
pub(super) const READER_CONNECTIONS: u32 = 4;

pub(super) struct Pools<D: sqlx::Database> {
    pub calls: Pool<D>,
    readers: Pool<D>,
}

/// What a statement is for, which decides its pool and its deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Call,
    LongCall,
    Reader,
}

impl<D: sqlx::Database> Pools<D> {
    pub(super) fn new(options: PoolOptions<D>, target: <D::Connection as sqlx::Connection>::Options) -> Self {
        let pool = |size, patience| {
            options.clone().max_connections(size).acquire_timeout(patience).connect_lazy_with(target.clone())
        };
        Self { calls: pool(CALL_CONNECTIONS, DEADLINE), readers: pool(READER_CONNECTIONS, LONG_DEADLINE) }
    }

    pub(super) fn of(&self, purpose: Purpose) -> &Pool<D> {
        if purpose == Purpose::Reader { &self.readers } else { &self.calls }
    }

    pub(super) async fn close(&self) {
        let closed = futures::future::join(self.calls.close(), self.readers.close());
        _ = tokio::time::timeout(Duration::from_secs(1), closed).await;
    }
}

impl<D: sqlx::Database> Clone for Pools<D> {
    fn clone(&self) -> Self {
        Self { calls: self.calls.clone(), readers: self.readers.clone() }
    }
}
