//! Lists attempts across workflows, newest first.

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::names::Names;
use super::row::{RecordRow, record_columns};
use super::statement::Parameter::{Bytes, Integer};
use super::statement::{Parameters, Row, time_of};
use super::{AttemptFilter, Store, StoreError};
use crate::domain::NodeKey;
use crate::domain::history::Attempt;
use crate::domain::key::Id;

/// A part of a name is looked for in about this many attempts for each page, which then may be short or empty.
const SEARCHED_PER_PAGE: usize = 250_000;

#[derive(Clone, Debug)]
pub struct ListedAttempt {
    pub key: NodeKey,
    pub end_time: Timestamp,
    pub attempt: Attempt,
}

pub struct AttemptPage {
    pub attempts: Vec<ListedAttempt>,
    /// Where the page ends, unless it is the last.
    pub next: Option<Position>,
}

/// A place in the list's order.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    ended_at: i64,
    stored_at: i64,
    node_id: Id,
    seq: i32,
}

#[derive(sqlx::FromRow)]
struct ListedRow {
    namespace: String,
    workflow: String,
    node: String,
    node_id: Vec<u8>,
    listed_at: i64,
    #[sqlx(flatten)]
    record: RecordRow,
}

/// Whose an attempt was, and where it ran.
#[derive(Debug, sqlx::FromRow)]
pub struct Origin {
    pub namespace: String,
    pub workflow: String,
    host: String,
    gang_hosts: String,
}

/// One query for the latest attempts that meet a filter.
struct Listing<'a> {
    filter: &'a AttemptFilter,
    names: Names,
    after: Option<Position>,
    /// The end time back to which a part of a name is looked for; `None` for all that is left.
    reach: Option<i64>,
}

impl Origin {
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.host.as_str()).chain(self.gang_hosts.split(' ')).filter(|host| !host.is_empty())
    }
}

impl Position {
    /// After all attempts that ended at this time.
    fn past(ended_at: i64) -> Self {
        Self { ended_at, stored_at: i64::MIN, node_id: Id::default(), seq: 0 }
    }

    pub fn end_time(self) -> Timestamp {
        time_of(self.ended_at)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [&self.ended_at.to_be_bytes()[..], &self.stored_at.to_be_bytes(), &self.node_id, &self.seq.to_be_bytes()]
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (ended_at, rest) = bytes.split_first_chunk()?;
        let (stored_at, rest) = rest.split_first_chunk()?;
        let (node_id, seq) = rest.split_first_chunk()?;
        Some(Self {
            ended_at: i64::from_be_bytes(*ended_at),
            stored_at: i64::from_be_bytes(*stored_at),
            node_id: *node_id,
            seq: i32::from_be_bytes(seq.try_into().ok()?),
        })
    }
}

impl Listing<'_> {
    /// All but those on names.
    fn conditions<'a>(&'a self, parameters: &mut Parameters<'a>) -> String {
        let mut conditions = vec![self.filter.conditions(parameters)];
        if let Some(Position { ended_at, stored_at, node_id, seq }) = &self.after {
            let place = [Integer(*ended_at), Integer(*stored_at), Bytes(node_id), Integer((*seq).into())];
            let place = place.map(|part| parameters.bind(part));
            conditions.push(format!("ended_at <= {}", place[0]));
            conditions.push(format!("(ended_at, stored_at, node_id, seq) < ({})", place.join(", ")));
        }
        conditions.extend(self.reach.map(|time| format!("ended_at >= {}", parameters.bind(Integer(time)))));
        conditions.join(" AND ")
    }

    /// One part for each way to match, so that each can use its own index. `limit` is for each part.
    fn rows<'a>(&'a self, columns: &str, limit: Option<usize>, parameters: &mut Parameters<'a>) -> String {
        let conditions = self.conditions(parameters);
        let mut parts = Vec::new();
        for (host, search) in
            self.names.host.iter().flat_map(|host| self.names.search.iter().map(move |search| (host, search)))
        {
            let time = search.time_column();
            let latest = limit
                .map(|limit| format!("ORDER BY {time} DESC, stored_at DESC, node_id DESC, seq DESC LIMIT {limit}"));
            parts.push(format!(
                "SELECT * FROM (SELECT workflow_id, node_id, seq{columns} FROM attempt_index WHERE {conditions} AND {} AND {} {}) AS part",
                host.condition(parameters),
                search.condition(parameters),
                latest.unwrap_or_default()
            ));
        }
        parts.join(" UNION ")
    }
}

impl Store {
    /// A record that cannot be read is left out, so that it hides no other.
    pub async fn list_attempts(
        &self,
        filter: &AttemptFilter,
        after: Option<Position>,
        size: usize,
    ) -> Result<AttemptPage, StoreError> {
        let listing = self.listing(filter, after).await?;
        let mut parameters = Parameters::default();
        let limit = size + 1;
        let sql = format!(
            "SELECT namespace, workflow, node, node_id, listed_at, {} FROM ({}) AS page \
             JOIN attempts USING (workflow_id, node_id, seq) \
             ORDER BY listed_at DESC, stored_at DESC, node_id DESC, seq DESC LIMIT {limit}",
            record_columns!(),
            listing.rows(", ended_at AS listed_at", Some(limit), &mut parameters)
        );
        let mut rows: Vec<ListedRow> = self.read(&listing, sql, &parameters).await?;
        let has_more = rows.len() > size;
        rows.truncate(size);
        let next = rows.last().filter(|_| has_more).map(ListedRow::position).or(listing.reach.map(Position::past));
        Ok(AttemptPage { attempts: rows.into_iter().filter_map(|row| row.read(&filter.scope.cluster)).collect(), next })
    }

    /// Of the latest `limit` in that list.
    pub async fn origins(&self, filter: &AttemptFilter, limit: usize) -> Result<Vec<Origin>, StoreError> {
        let listing = self.listing(filter, None).await?;
        let mut parameters = Parameters::default();
        let sql = format!(
            "SELECT namespace, workflow, host, gang_hosts FROM ({}) AS page JOIN workflows USING (workflow_id) \
             ORDER BY ended_at DESC LIMIT {limit}",
            listing.rows(", ended_at, host, gang_hosts", Some(limit), &mut parameters)
        );
        self.read(&listing, sql, &parameters).await
    }

    /// The length of that list; `None` if a part of a name would have to be looked for in too many attempts.
    pub async fn count_listed(&self, filter: &AttemptFilter) -> Result<Option<u64>, StoreError> {
        if filter.host.is_empty() && filter.search.text().is_empty() && !filter.without_a_namespace {
            return self.count_by_kinds(filter).await.map(Some);
        }
        let listing = self.listing(filter, None).await?;
        if listing.reach.is_some() {
            return Ok(None);
        }
        let mut parameters = Parameters::default();
        let sql = format!("SELECT count(*) FROM ({}) AS listed", listing.rows("", None, &mut parameters));
        Ok(self.read::<(i64,)>(&listing, sql, &parameters).await?.pop().map(|(count,)| count.unsigned_abs()))
    }

    async fn listing<'a>(&self, filter: &'a AttemptFilter, after: Option<Position>) -> Result<Listing<'a>, StoreError> {
        let listing = Listing { filter, names: self.names_in(filter).await?, after, reach: None };
        if !listing.names.is_a_part() {
            return Ok(listing);
        }
        let mut parameters = Parameters::default();
        let sql = format!(
            "SELECT ended_at FROM attempt_index WHERE {} ORDER BY ended_at DESC LIMIT 1 OFFSET {SEARCHED_PER_PAGE}",
            listing.conditions(&mut parameters)
        );
        let reach = self.read::<(i64,)>(&listing, sql, &parameters).await?.pop().map(|(ended_at,)| ended_at);
        Ok(Listing { reach, ..listing })
    }

    async fn read<T: Row + 'static>(
        &self,
        listing: &Listing<'_>,
        sql: String,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<T>, StoreError> {
        let sql = AssertSqlSafe(sql);
        if listing.names.is_a_part() {
            self.search(sql, &parameters.0).await
        } else {
            self.scan(sql, &parameters.0).await
        }
    }
}

impl ListedRow {
    fn position(&self) -> Position {
        let node_id = self.node_id.as_slice().try_into().unwrap_or_default();
        Position { ended_at: self.listed_at, stored_at: self.record.stored_at, node_id, seq: self.record.seq }
    }

    fn read(self, cluster: &str) -> Option<ListedAttempt> {
        let Self { namespace, workflow, node, listed_at, record, .. } = self;
        let key = NodeKey { cluster: cluster.into(), namespace, workflow, node };
        Some(ListedAttempt { key, end_time: time_of(listed_at), attempt: record.attempt().ok()? })
    }
}
