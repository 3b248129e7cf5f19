//! Sums over many attempts. Whole days and hours come from the rollups, and only a window's edges from single attempts.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::index::rollup::{Dimension, WIDTHS, cut, floor};
use super::statement::Parameter::{Integer, Text};
use super::statement::Parameters;
use super::statement::time_of;
use super::{Store, StoreError, category};
use crate::domain::fleet::{Churn, Cost, Offender, Share, Totals};
use crate::domain::time::minutes;

const SHORT_LIFE: Duration = minutes(15);
const MEASURES: [&str; 5] = ["run_ms", "wait_ms", "cpu_seconds", "memory_gib_seconds", "gpu_seconds"];

/// Which attempts, by when they ended. An empty namespace or workload is no filter.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub cluster: String,
    pub namespace: String,
    pub workload: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// A window's totals in spans of one width, which start at multiples of it. The first and last may be cut short.
pub struct Trend {
    pub width: Duration,
    pub spans: Vec<(Timestamp, Totals)>,
}

/// One query for sums.
struct Sums<'a> {
    scope: &'a Scope,
    dimension: Dimension,
    /// Of the rollups that may be used.
    widths: &'a [i64],
    /// The columns to select beside the sums, and what follows GROUP BY.
    keys: &'a str,
    grouping: &'a str,
}

#[derive(sqlx::FromRow)]
struct SumRow {
    #[sqlx(default)]
    span: i64,
    #[sqlx(default)]
    kind: i32,
    #[sqlx(default)]
    namespace: String,
    #[sqlx(default)]
    name: String,
    attempts: i64,
    run_ms: i64,
    wait_ms: i64,
    cpu_seconds: i64,
    memory_gib_seconds: i64,
    gpu_seconds: i64,
}

#[derive(Default, sqlx::FromRow)]
struct ChurnRow {
    births: i64,
    removals: i64,
    short_lives: i64,
}

impl SumRow {
    fn cost(&self) -> Cost {
        Cost {
            run_time: Duration::from_millis(self.run_ms.unsigned_abs()),
            wait: Duration::from_millis(self.wait_ms.unsigned_abs()),
            cpu_seconds: self.cpu_seconds.unsigned_abs(),
            memory_gib_seconds: self.memory_gib_seconds.unsigned_abs(),
            gpu_seconds: self.gpu_seconds.unsigned_abs(),
        }
    }

    fn add_to(&self, totals: &mut Totals) {
        totals.add(category::unpack(self.kind), self.attempts.unsigned_abs(), self.cost());
    }

    fn into_offender(self) -> Offender {
        Offender {
            lost: self.cost(),
            failures: self.attempts.unsigned_abs(),
            namespace: self.namespace,
            name: self.name,
        }
    }
}

impl Scope {
    /// The conditions on the cluster, the namespace and the workload, whose column differs between the tables.
    pub(super) fn conditions<'a>(&'a self, workload_column: &str, parameters: &mut Parameters<'a>) -> String {
        let mut conditions = format!("cluster = {}", parameters.bind(Text(&self.cluster)));
        for (column, value) in [("namespace", &self.namespace), (workload_column, &self.workload)] {
            if !value.is_empty() {
                conditions += &format!(" AND {column} = {}", parameters.bind(Text(value)));
            }
        }
        conditions
    }

    fn dimension_of_kinds(&self) -> Dimension {
        if self.namespace.is_empty() && self.workload.is_empty() {
            Dimension::Kinds
        } else {
            Dimension::KindsByWorkload
        }
    }
}

impl Store {
    pub async fn totals(&self, scope: &Scope) -> Result<Totals, StoreError> {
        let sums =
            Sums { scope, dimension: scope.dimension_of_kinds(), widths: &WIDTHS, keys: "kind", grouping: "kind" };
        let mut totals = Totals::default();
        self.sums(sums).await?.iter().for_each(|sum| sum.add_to(&mut totals));
        Ok(totals)
    }

    /// The ten with the most failures.
    pub async fn worst_hosts(&self, scope: &Scope) -> Result<Vec<Offender>, StoreError> {
        let sums = Sums {
            scope,
            dimension: if scope.namespace.is_empty() { Dimension::Hosts } else { Dimension::HostsByNamespace },
            // Sums by host and workload would be as many as the failures themselves.
            widths: if scope.workload.is_empty() { &WIDTHS } else { &[] },
            keys: "name",
            grouping: "name ORDER BY 2 DESC, name LIMIT 10",
        };
        Ok(self.sums(sums).await?.into_iter().map(SumRow::into_offender).collect())
    }

    /// Every workload that had a failure.
    pub async fn failing_workloads(&self, scope: &Scope) -> Result<Vec<Offender>, StoreError> {
        let keys = "namespace, name";
        let sums = Sums { scope, dimension: Dimension::Workloads, widths: &WIDTHS, keys, grouping: keys };
        Ok(self.sums(sums).await?.into_iter().map(SumRow::into_offender).collect())
    }

    /// The caller chooses a width that gives few spans.
    pub async fn trend(&self, scope: &Scope, width: Duration) -> Result<Trend, StoreError> {
        let step = (width.as_micros() as i64).max(1);
        let first = floor(scope.start.as_microsecond(), step);
        let widths: Vec<_> = WIDTHS.into_iter().filter(|rollup| step % rollup == 0).collect();
        let keys = format!("(start - {first}) / {step} AS span, kind");
        let sums =
            Sums { scope, dimension: scope.dimension_of_kinds(), widths: &widths, keys: &keys, grouping: "1, 2" };
        let starts = (first..scope.end.as_microsecond()).step_by(step as usize);
        let mut spans: Vec<_> = starts.map(|start| (time_of(start), Totals::default())).collect();
        for sum in self.sums(sums).await? {
            if let Some((_, totals)) = spans.get_mut(sum.span as usize) {
                sum.add_to(totals);
            }
        }
        Ok(Trend { width, spans })
    }

    async fn sums(
        &self,
        Sums { scope, dimension, widths, keys, grouping }: Sums<'_>,
    ) -> Result<Vec<SumRow>, StoreError> {
        let mut parameters = Parameters::default();
        let measures = MEASURES.join(", ");
        let (name, counts) = dimension.name_and_condition();
        let mut pieces = Vec::new();
        for (width, piece) in cut(scope.start.as_microsecond()..scope.end.as_microsecond(), widths) {
            let from = parameters.bind(Integer(piece.start));
            let to = parameters.bind(Integer(piece.end));
            pieces.push(match width {
                Some(width) => format!(
                    "SELECT start, namespace, name, kind, attempts, {measures} FROM rollups \
                     WHERE dimension = {} AND width = {width} AND {} AND start >= {from} AND start < {to}",
                    dimension as i32,
                    scope.conditions("name", &mut parameters)
                ),
                None => format!(
                    "SELECT ended_at AS start, namespace, {name} AS name, kind, CAST(1 AS BIGINT) AS attempts, {measures} \
                     FROM attempt_index WHERE {counts} AND {} AND ended_at >= {from} AND ended_at < {to}",
                    scope.conditions("workload", &mut parameters)
                ),
            });
        }
        if pieces.is_empty() {
            return Ok(Vec::new());
        }
        let sums =
            ["attempts"].iter().chain(&MEASURES).map(|column| format!("CAST(sum({column}) AS BIGINT) AS {column}"));
        let sql = format!(
            "SELECT {keys}, {} FROM ({}) AS pieces GROUP BY {grouping}",
            sums.collect::<Vec<_>>().join(", "),
            pieces.join(" UNION ALL ")
        );
        self.scan(AssertSqlSafe(sql), &parameters.0).await
    }

    pub async fn churn(&self, scope: &Scope) -> Result<Churn, StoreError> {
        let sql = "SELECT count(*) FILTER (WHERE born_at > 0 AND born_at >= $2 AND born_at < $3) AS births, \
            count(*) FILTER (WHERE gone) AS removals, \
            count(*) FILTER (WHERE gone AND removed_at - born_at < $4) AS short_lives \
            FROM (SELECT *, removed_at > 0 AND removed_at >= $2 AND removed_at < $3 AS gone FROM host_lives WHERE cluster = $1) AS lives";
        let parameters =
            [Text(&scope.cluster), scope.start.into(), scope.end.into(), Integer(SHORT_LIFE.as_micros() as i64)];
        let ChurnRow { births, removals, short_lives } = self.scan(sql, &parameters).await?.pop().unwrap_or_default();
        Ok(Churn {
            births: births.unsigned_abs(),
            short_lived: Share { count: short_lives.unsigned_abs(), total: removals.unsigned_abs() },
        })
    }

    /// Those that have attempts, by name.
    pub async fn clusters(&self) -> Result<Vec<String>, StoreError> {
        let sql =
            "SELECT DISTINCT cluster FROM rollups WHERE dimension = $1 AND width = $2 ORDER BY cluster LIMIT 1000";
        let rows = self.scan::<(String,)>(sql, &[Integer(Dimension::Kinds as i64), Integer(WIDTHS[0])]).await?;
        Ok(rows.into_iter().map(|(cluster,)| cluster).collect())
    }
}
