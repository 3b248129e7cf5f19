//! Word of final failures on its way out: notices are gathered into messages, and a replica leases a message to send it.

use jiff::Timestamp;
use tokio::time::timeout;

use super::connection::{Lock, Plan};
use super::pools::LONG_DEADLINE;
use super::row::json_of;
use super::statement::Parameter::{Integer, Text};
use super::statement::time_of;
use super::{Store, StoreError};
use crate::domain::notice::{MAX_DESCRIBED, Message};

/// A destination's notices that are in no message yet.
pub struct Waiting {
    pub destination: String,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(sqlx::FromRow)]
pub struct DueMessage {
    pub id: String,
    pub destination: String,
    /// Those before this one.
    pub tries: i64,
    body: String,
}

impl DueMessage {
    pub fn message(&self) -> Result<Message, StoreError> {
        serde_json::from_str(&self.body).map_err(|error| StoreError::Unreadable(format!("a message: {error}")))
    }
}

impl Store {
    pub async fn waiting_notices(&self) -> Result<Vec<Waiting>, StoreError> {
        let sql = "SELECT destination, min(created_at), max(created_at) FROM notices WHERE NOT is_gathered GROUP BY 1";
        let rows: Vec<(String, i64, i64)> = self.database.fetch_once(sql).await?;
        let read = |(destination, first, last)| Waiting { destination, first: time_of(first), last: time_of(last) };
        Ok(rows.into_iter().map(read).collect())
    }

    /// Makes one message of all that wait, unless the destination has one that is unsent or was made after `quiet_since`.
    pub async fn gather_notices(
        &self,
        destination: &str,
        quiet_since: Timestamp,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        const IS_BUSY: &str =
            "SELECT 1 FROM messages WHERE destination = $1 AND (created_at > $2 OR due_at > 0) LIMIT 1";
        let lately = [Text(destination), quiet_since.into()];
        if !self.database.fetch::<()>(IS_BUSY, &lately).await?.is_empty() {
            return Ok(());
        }
        let gather = async {
            let mut connection = self.database.renewed(None).await?;
            connection.begin_under(Lock::Notices).await?;
            let sql = "SELECT id, body FROM notices WHERE destination = $1 AND NOT is_gathered ORDER BY created_at, id LIMIT $2";
            let first: Vec<(Vec<u8>, String)> =
                connection.fetch(sql, &[Text(destination), Integer(MAX_DESCRIBED as i64)], Plan::Fresh).await?;
            let is_busy = !connection.fetch::<()>(IS_BUSY, &lately, Plan::Fresh).await?.is_empty();
            if let Some((id, _)) = first.first().filter(|_| !is_busy) {
                let sql = "UPDATE notices SET is_gathered = TRUE, body = '' WHERE destination = $1 AND NOT is_gathered RETURNING 1";
                let message = Message {
                    id: id.iter().map(|byte| format!("{byte:02x}")).collect(),
                    time: now,
                    count: connection.fetch::<()>(sql, &[Text(destination)], Plan::Fresh).await?.len(),
                    failures: first.iter().filter_map(|(_, body)| serde_json::from_str(body).ok()).collect(),
                };
                let sql = "INSERT INTO messages (created_at, due_at, tries, id, destination, body) VALUES ($1, $1, 0, $2, $3, $4)";
                let row = [now.into(), Text(&message.id), Text(destination), Text(&json_of(&message)?)];
                connection.fetch::<()>(sql, &row, Plan::Fresh).await?;
            }
            connection.commit().await?;
            connection.close().await;
            Ok(())
        };
        timeout(LONG_DEADLINE, gather).await?
    }

    /// At most one for each destination.
    pub async fn due_messages(&self, now: Timestamp) -> Result<Vec<DueMessage>, StoreError> {
        let sql = "SELECT id, destination, tries, body FROM messages WHERE due_at BETWEEN 1 AND $1";
        self.database.fetch(sql, &[now.into()]).await
    }

    /// Returns whether this replica has it, and no other, until that time.
    pub async fn lease_message(&self, message: &DueMessage, until: Timestamp) -> Result<bool, StoreError> {
        let sql = "UPDATE messages SET due_at = $1, tries = tries + 1 WHERE id = $2 AND tries = $3 AND due_at > 0 RETURNING 1";
        let leased = self.database.fetch::<()>(sql, &[until.into(), Text(&message.id), Integer(message.tries)]).await?;
        Ok(!leased.is_empty())
    }

    pub async fn close_message(&self, id: &str) -> Result<(), StoreError> {
        self.database
            .fetch::<()>("UPDATE messages SET due_at = 0, body = '' WHERE id = $1", &[Text(id)])
            .await
            .map(drop)
    }

    pub async fn expire_notices(&self, cutoff: Timestamp) -> Result<(), StoreError> {
        for sql in ["DELETE FROM notices WHERE created_at < $1", "DELETE FROM messages WHERE created_at < $1"] {
            self.database.fetch_slowly::<()>(sql, &[cutoff.into()]).await?;
        }
        Ok(())
    }
}
