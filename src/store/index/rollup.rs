//! Sums of attempts by hour and by day, and how a window is cut so that most of it is read from them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::entry::Entry;
use crate::store::StoreError;
use crate::store::category::kind_is;
use crate::store::connection::{Connection, Plan};
use crate::store::statement::columns;

/// In microseconds.
pub(in crate::store) const HOUR: i64 = 3_600_000_000;
pub(in crate::store) const DAY: i64 = 24 * HOUR;
/// Widest first.
pub(in crate::store) const WIDTHS: [i64; 2] = [DAY, HOUR];

/// What attempts are summed by. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Dimension {
    Kinds = 0,
    KindsByWorkload = 1,
    /// These three have failures only.
    Workloads = 2,
    Hosts = 3,
    HostsByNamespace = 4,
}

columns! {
    #[derive(sqlx::FromRow)]
    struct CellKey {
        dimension: i32,
        width: i64,
        cluster: String,
        start: i64,
        namespace: String,
        name: String,
        kind: i32,
    }
}

columns! {
    /// What a batch adds to a row of `rollups`.
    #[derive(Default)]
    struct CellChange {
        dimension: i32,
        width: i64,
        cluster: String,
        start: i64,
        namespace: String,
        name: String,
        kind: i32,
        attempts: i64,
        run_ms: i64,
        wait_ms: i64,
        cpu_seconds: i64,
        memory_gib_seconds: i64,
        gpu_seconds: i64,
    }
}

/// By the table's key, so that rows which are read together are written together.
#[derive(Default)]
pub(super) struct Changes<'a>(BTreeMap<BorrowedKey<'a>, CellChange>);

type BorrowedKey<'a> = (i32, i64, &'a str, i64, &'a str, &'a str, i32);

impl Dimension {
    const ALL: [Self; 5] = [Self::Kinds, Self::KindsByWorkload, Self::Workloads, Self::Hosts, Self::HostsByNamespace];

    /// The attempt's namespace, name and kind in this dimension, if it counts there.
    fn place_of(self, entry: &Entry) -> Option<(&str, &str, i32)> {
        let is_of_a_host = entry.has_failed() && !entry.host.is_empty();
        match self {
            Self::Kinds => Some(("", "", entry.kind)),
            Self::KindsByWorkload => Some((&entry.namespace, &entry.workload, entry.kind)),
            Self::Workloads => entry.has_failed().then_some((&entry.namespace, &entry.workload, 0)),
            Self::Hosts => is_of_a_host.then_some(("", &entry.host, 0)),
            Self::HostsByNamespace => is_of_a_host.then_some((&entry.namespace, &entry.host, 0)),
        }
    }

    /// The same in SQL: the name, and the condition on a row of `attempt_index`.
    pub(in crate::store) fn name_and_condition(self) -> (&'static str, &'static str) {
        match self {
            Self::Kinds | Self::KindsByWorkload => ("workload", "TRUE"),
            Self::Workloads => ("workload", kind_is!(failure)),
            Self::Hosts | Self::HostsByNamespace => ("host", concat!(kind_is!(failure), " AND host <> ''")),
        }
    }
}

impl<'a> Changes<'a> {
    /// `sign` is 1 to add the attempt, and -1 to take it away.
    pub(super) fn count(&mut self, entry: &'a Entry, sign: i64) {
        for dimension in Dimension::ALL {
            let Some((namespace, name, kind)) = dimension.place_of(entry) else { continue };
            let dimension = dimension as i32;
            for width in WIDTHS {
                let start = floor(entry.ended_at, width);
                let key = (dimension, width, entry.cluster.as_str(), start, namespace, name, kind);
                let cell = self.0.entry(key).or_insert_with(|| CellChange {
                    dimension,
                    width,
                    cluster: entry.cluster.clone(),
                    start,
                    namespace: namespace.into(),
                    name: name.into(),
                    kind,
                    ..CellChange::default()
                });
                cell.attempts += sign;
                cell.run_ms += sign * entry.run_ms;
                cell.wait_ms += sign * entry.wait_ms;
                cell.cpu_seconds += sign * entry.cpu_seconds;
                cell.memory_gib_seconds += sign * entry.memory_gib_seconds;
                cell.gpu_seconds += sign * entry.gpu_seconds;
            }
        }
    }

    pub(super) async fn write(self, connection: &mut Connection) -> Result<(), StoreError> {
        let sql = "INSERT INTO rollups ({columns}) {rows} \
            ON CONFLICT (dimension, width, cluster, start, namespace, name, kind) DO UPDATE SET \
            attempts = rollups.attempts + excluded.attempts, run_ms = rollups.run_ms + excluded.run_ms, \
            wait_ms = rollups.wait_ms + excluded.wait_ms, cpu_seconds = rollups.cpu_seconds + excluded.cpu_seconds, \
            memory_gib_seconds = rollups.memory_gib_seconds + excluded.memory_gib_seconds, \
            gpu_seconds = rollups.gpu_seconds + excluded.gpu_seconds";
        connection.with_rows::<_, ()>(sql, self.0.values(), Plan::Fresh).await?;
        let shrunk: Vec<_> = self.0.into_values().filter(|cell| cell.attempts < 0).map(CellChange::into_key).collect();
        let sql = "DELETE FROM rollups WHERE ({columns}) IN ({rows}) AND attempts = 0";
        connection.with_rows::<_, ()>(sql, &shrunk, Plan::Fresh).await.map(drop)
    }
}

impl CellChange {
    fn into_key(self) -> CellKey {
        let Self { dimension, width, cluster, start, namespace, name, kind, .. } = self;
        CellKey { dimension, width, cluster, start, namespace, name, kind }
    }
}

pub(in crate::store) fn floor(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

/// Cuts a window into the fewest pieces, each with the width of the sums that cover it, or none for single attempts.
pub(in crate::store) fn cut(window: Range<i64>, widths: &[i64]) -> Vec<(Option<i64>, Range<i64>)> {
    if window.is_empty() {
        return Vec::new();
    }
    let Some((&width, narrower)) = widths.split_first() else { return vec![(None, window)] };
    let whole = floor(window.start + width - 1, width)..floor(window.end, width);
    if whole.is_empty() {
        return cut(window, narrower);
    }
    let before = cut(window.start..whole.start, narrower);
    let after = cut(whole.end..window.end, narrower);
    [before, vec![(Some(width), whole)], after].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_days_in_the_middle_and_single_attempts_at_its_edges() {
        let pieces =
            [(None, 5..HOUR), (Some(HOUR), HOUR..DAY), (Some(DAY), DAY..3 * DAY), (None, 3 * DAY..3 * DAY + 7)];
        assert_eq!(cut(5..3 * DAY + 7, &WIDTHS), pieces);
        assert_eq!(cut(5..HOUR + 5, &WIDTHS), [(None, 5..HOUR + 5)]);
    }
}
