//! Bounds the memory that parsed requests take, over all calls in flight.
//!
//! Large messages are parsed one at a time. A request that turns out to be heavy keeps that turn until it is answered,
//! and all others share a budget.

use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Status;

use super::status::overloaded;
use super::upload::MIB;
use crate::convert::Allowance;
use crate::domain::Invalid;
use crate::service::block_in_place;

pub(super) const REQUEST_MEMORY: usize = 128 * MIB;
pub(super) const INVENTORY_MEMORY: usize = 192 * MIB;
const SHARED_MEMORY: usize = 48 * MIB;
const HEAVY: usize = 4 * MIB;
/// Parsing this much takes about a millisecond.
const LARGE_BYTES: usize = 128 << 10;

pub(super) struct Memory {
    turn: Semaphore,
    shared: Semaphore,
}

/// What was made of a message, and its place in memory. That must be kept for as long as the request is.
pub(super) type Parsed<'a, T> = (T, SemaphorePermit<'a>);

impl Default for Memory {
    fn default() -> Self {
        Self { turn: Semaphore::new(1), shared: Semaphore::new(SHARED_MEMORY) }
    }
}

impl Memory {
    pub(super) async fn parse<M: Message, T>(
        &self,
        message: M,
        read: impl FnOnce(M, &Allowance) -> Result<T, Invalid>,
    ) -> Result<Parsed<'_, T>, Status> {
        if message.encoded_len() > LARGE_BYTES {
            return self.parse_in_turn(REQUEST_MEMORY, |allowance| read(message, allowance)).await;
        }
        let allowance = Allowance::new(REQUEST_MEMORY);
        let parsed = read(message, &allowance)?;
        let place = if allowance.used() > HEAVY {
            self.turn.try_acquire()
        } else {
            self.shared.try_acquire_many(allowance.used() as u32)
        };
        Ok((parsed, place.map_err(|_| overloaded())?))
    }

    /// A caller that leaves while it waits costs no parsing.
    pub(super) async fn parse_in_turn<T>(
        &self,
        most: usize,
        read: impl FnOnce(&Allowance) -> Result<T, Invalid>,
    ) -> Result<Parsed<'_, T>, Status> {
        let turn = self.turn.acquire().await.map_err(|_| overloaded())?;
        let allowance = Allowance::new(most);
        let parsed = block_in_place(|| read(&allowance))?;
        let used = allowance.used();
        let shared = (used <= HEAVY).then(|| self.shared.try_acquire_many(used as u32).ok()).flatten();
        Ok((parsed, shared.unwrap_or(turn)))
    }
}
