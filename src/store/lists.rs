//! Lists attempts across workflows, newest first.

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::index::hash_of;
use super::row::RecordRow;
use super::statement::Parameter::{Bytes, Integer, Text};
use super::statement::Parameters;
use super::statement::time_of;
use super::{Scope, Store, StoreError, category};
use crate::domain::fleet::Search;
use crate::domain::history::Attempt;
use crate::domain::key::Id;
use crate::domain::{Cause, NodeKey, Word};

/// Few workflows share an id, since that takes one for each namespace.
const MAX_NAMESAKES: i64 = 100;
/// A part of a name is looked for in about this many attempts for each page, which then may be short or empty.
const SEARCHED_PER_PAGE: usize = 250_000;

/// An attempt must meet all that is set.
#[derive(Clone, Debug, Default)]
pub struct AttemptFilter {
    pub scope: Scope,
    pub host: String,
    /// Any of these.
    pub causes: Vec<Cause>,
    pub failures_only: bool,
    pub gave_up_only: bool,
    pub unrecognised_only: bool,
    /// Successes with more memory than an attempt before them was killed at.
    pub outgrown_only: bool,
    pub search: Search,
}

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

/// What a search's text was found to be. A whole name has an index, and a part of one has none.
enum Match {
    Anything,
    Pod,
    Host,
    Workflows(Vec<(Vec<u8>,)>),
    Part(String),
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

/// The pattern for `names LIKE … ESCAPE '!'`.
pub(super) fn containing(search: &Search) -> String {
    format!("%{}%", search.text().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

impl AttemptFilter {
    fn conditions<'a>(
        &'a self,
        found: &'a Match,
        after: Option<&'a Position>,
        parameters: &mut Parameters<'a>,
    ) -> Vec<String> {
        let mut conditions = vec![
            self.scope.conditions("workload", parameters),
            format!("ended_at >= {}", parameters.bind(self.scope.start)),
            format!("ended_at < {}", parameters.bind(self.scope.end)),
        ];
        if !self.host.is_empty() {
            conditions.push(format!("host = {}", parameters.bind(Text(&self.host))));
        }
        let flags = [
            (self.failures_only || !self.causes.is_empty(), category::CAUSE),
            (self.gave_up_only, category::GAVE_UP),
            (self.unrecognised_only, category::UNRECOGNISED),
            (self.outgrown_only, category::OUTGREW_ITS_MEMORY),
        ];
        conditions.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bits)| format!("(kind & {bits}) <> 0")));
        if !self.causes.is_empty() {
            let numbers: Vec<_> = self.causes.iter().map(|cause| cause.number().to_string()).collect();
            conditions.push(format!("(kind & {}) IN ({})", category::CAUSE, numbers.join(", ")));
        }
        conditions.extend(match found {
            Match::Anything => None,
            Match::Pod => Some(format!("pod_hash = {}", parameters.bind(Integer(hash_of(self.search.text()))))),
            Match::Host => Some(format!("host = {}", parameters.bind(Text(self.search.text())))),
            Match::Workflows(ids) => {
                let ids: Vec<_> = ids.iter().map(|(id,)| parameters.bind(Bytes(id))).collect();
                Some(format!("workflow_id IN ({})", ids.join(", ")))
            }
            Match::Part(pattern) => Some(format!("names LIKE {} ESCAPE '!'", parameters.bind(Text(pattern)))),
        });
        if let Some(Position { ended_at, stored_at, node_id, seq }) = after {
            let place = [Integer(*ended_at), Integer(*stored_at), Bytes(node_id), Integer((*seq).into())];
            let place = place.map(|part| parameters.bind(part));
            conditions.push(format!("ended_at <= {}", place[0]));
            conditions.push(format!("(ended_at, stored_at, node_id, seq) < ({})", place.join(", ")));
        }
        conditions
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
        let found = self.resolve(filter).await?;
        let is_a_part = matches!(found, Match::Part(_));
        let reach = if is_a_part { self.reach_of_a_search(filter, after).await? } else { None };
        let mut parameters = Parameters::default();
        let mut conditions = filter.conditions(&found, after.as_ref(), &mut parameters);
        conditions.extend(reach.map(|time| format!("ended_at >= {}", parameters.bind(Integer(time)))));
        // For a pod or a workflow, the `+ 0` keeps the planner from looking for so few rows in the order of time.
        let order = if matches!(found, Match::Pod | Match::Workflows(_)) { "ended_at + 0" } else { "ended_at" };
        let sql = format!(
            "SELECT namespace, workflow, node, node_id, listed_at, {} FROM (\
             SELECT workflow_id, node_id, seq, ended_at AS listed_at FROM attempt_index WHERE {} \
             ORDER BY {order} DESC, stored_at DESC, node_id DESC, seq DESC LIMIT {}\
             ) AS page JOIN attempts USING (workflow_id, node_id, seq) \
             ORDER BY listed_at DESC, stored_at DESC, node_id DESC, seq DESC",
            super::row::record_columns!(),
            conditions.join(" AND "),
            size + 1
        );
        let sql = AssertSqlSafe(sql);
        let mut rows: Vec<ListedRow> =
            if is_a_part { self.search(sql, &parameters.0).await? } else { self.scan(sql, &parameters.0).await? };
        let has_more = rows.len() > size;
        rows.truncate(size);
        let next = rows.last().filter(|_| has_more).map(ListedRow::position).or(reach.map(Position::past));
        Ok(AttemptPage { attempts: rows.into_iter().filter_map(|row| row.read(&filter.scope.cluster)).collect(), next })
    }

    /// The end time back to which one page's search goes; `None` if it can read all that is left.
    async fn reach_of_a_search(
        &self,
        filter: &AttemptFilter,
        after: Option<Position>,
    ) -> Result<Option<i64>, StoreError> {
        let mut parameters = Parameters::default();
        let conditions = filter.conditions(&Match::Anything, after.as_ref(), &mut parameters).join(" AND ");
        let sql = format!(
            "SELECT ended_at FROM attempt_index WHERE {conditions} ORDER BY ended_at DESC LIMIT 1 OFFSET {SEARCHED_PER_PAGE}"
        );
        Ok(self.search::<(i64,)>(AssertSqlSafe(sql), &parameters.0).await?.pop().map(|(ended_at,)| ended_at))
    }

    /// Within the filter's cluster and namespace, so that it tells nothing of other tenants.
    async fn resolve(&self, filter: &AttemptFilter) -> Result<Match, StoreError> {
        let text = filter.search.text();
        if text.is_empty() {
            return Ok(Match::Anything);
        }
        let Scope { cluster, namespace, .. } = &filter.scope;
        let by_hash = [Text(cluster), Text(namespace), Integer(hash_of(text)), Integer(MAX_NAMESAKES)];
        let sql = "SELECT 1 FROM (SELECT cluster, namespace FROM attempt_index WHERE pod_hash = $3 LIMIT $4) AS namesakes \
            WHERE cluster = $1 AND ($2 = '' OR namespace = $2)";
        if !self.scan::<()>(sql, &by_hash).await?.is_empty() {
            return Ok(Match::Pod);
        }
        let sql = "SELECT workflow_id FROM workflows WHERE name_hash = $3 AND cluster = $1 AND ($2 = '' OR namespace = $2) LIMIT $4";
        let ids = self.scan(sql, &by_hash).await?;
        if !ids.is_empty() {
            return Ok(Match::Workflows(ids));
        }
        let sql = "SELECT 1 FROM attempt_index WHERE cluster = $1 AND ($2 = '' OR namespace = $2) AND host = $3 \
            ORDER BY ended_at DESC LIMIT 1";
        let is_a_host = !self.scan::<()>(sql, &[Text(cluster), Text(namespace), Text(text)]).await?.is_empty();
        Ok(if is_a_host { Match::Host } else { Match::Part(containing(&filter.search)) })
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
