//! Puts word of each final failure in the outbox, in the transaction that takes it off the queue. So none is lost in a
//! crash, and no verdict waits for it.

use super::entry::Entry;
use crate::domain::NodeKey;
use crate::domain::key::digest;
use crate::domain::notice::FinalFailure;
use crate::store::StoreError;
use crate::store::connection::{Connection, Plan};
use crate::store::row::{RecordRow, json_of, record_columns};
use crate::store::statement::columns;

#[derive(sqlx::FromRow)]
struct FinalRow {
    cluster: String,
    namespace: String,
    workflow: String,
    node: String,
    #[sqlx(flatten)]
    record: RecordRow,
}

columns! {
    struct NoticeRow {
        created_at: i64,
        id: Vec<u8>,
        destination: String,
        body: String,
    }
}

pub(super) async fn add(connection: &mut Connection, entries: &[Entry]) -> Result<(), StoreError> {
    let slots: Vec<_> = entries.iter().filter_map(Entry::slot_if_final).collect();
    let sql = concat!(
        "SELECT cluster, namespace, workflow, node, ",
        record_columns!(),
        r#" FROM attempts WHERE ({columns}) IN ({rows}) AND answer LIKE '%"notify":%'"#
    );
    let rows: Vec<FinalRow> = connection.with_rows(sql, &slots, Plan::Fresh).await?;
    let notices: Vec<_> = rows.into_iter().filter_map(FinalRow::notices).flatten().collect();
    let sql = "INSERT INTO notices ({columns}) {rows} ON CONFLICT DO NOTHING";
    connection.with_rows::<_, ()>(sql, &notices, Plan::Fresh).await.map(drop)
}

impl FinalRow {
    fn notices(self) -> Option<Vec<NoticeRow>> {
        let Self { cluster, namespace, workflow, node, record } = self;
        let key = NodeKey { cluster, namespace, workflow, node };
        // Whoever has reset it knows of it.
        let attempt = record.attempt().ok().filter(|attempt| attempt.answer.reset.is_none())?;
        let body = json_of(&FinalFailure::of(&key, &attempt)?).ok()?;
        let which = format!("{} {}", attempt.first_seq, attempt.recorded_time);
        let notice = |destination: &String| NoticeRow {
            created_at: record.stored_at,
            id: digest(&[&key.node_id()[..], which.as_bytes(), destination.as_bytes()]).into(),
            destination: destination.clone(),
            body: body.clone(),
        };
        Some(attempt.answer.notify.iter().map(notice).collect())
    }
}
