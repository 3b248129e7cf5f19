//! Sums over many attempts. Whole days and hours come from the rollups, and only a window's edges from single attempts.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::index::rollup::{Dimension, WIDTHS, cut, floor};
use super::statement::Parameter::{Integer, Text};
use super::statement::Parameters;
use super::statement::time_of;
use super::{AttemptFilter, Scope, Store, StoreError, category};
use crate::domain::fleet::{Churn, Cost, Offender, Preview, Share, Totals};
use crate::domain::time::minutes;

const SHORT_LIFE: Duration = minutes(15);
const MEASURES: [&str; 5] = ["run_ms", "wait_ms", "cpu_seconds", "memory_gib_seconds", "gpu_seconds"];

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

/// A caller may have given a lone host any name, but only a list starts with a space.
fn names_in(hosts: &str) -> Vec<&str> {
    hosts.strip_prefix(' ').map_or(vec![hosts], |list| list.split_terminator(' ').collect())
}

impl Scope {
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

    /// For a filter that names nothing but what the rollups know.
    pub(super) async fn count_by_kinds(&self, filter: &AttemptFilter) -> Result<u64, StoreError> {
        let scope = &filter.scope;
        let grouping = format!("kind HAVING {}", filter.on_kinds());
        let sums =
            Sums { scope, dimension: scope.dimension_of_kinds(), widths: &WIDTHS, keys: "kind", grouping: &grouping };
        Ok(self.sums(sums).await?.iter().map(|sum| sum.attempts.unsigned_abs()).sum())
    }

    /// At least the ten with the most failures. A gang's failure counts for each host that it blames.
    pub async fn worst_hosts(&self, scope: &Scope) -> Result<Vec<Offender>, StoreError> {
        let of_gangs = self.failures_on_further_hosts(scope).await?;
        let sums = Sums {
            scope,
            dimension: if scope.namespace.is_empty() { Dimension::Hosts } else { Dimension::HostsByNamespace },
            // Sums by host and workload would be as many as the failures themselves.
            widths: if scope.workload.is_empty() { &WIDTHS } else { &[] },
            keys: "name",
            grouping: if of_gangs.is_empty() { "name ORDER BY 2 DESC, name LIMIT 10" } else { "name" },
        };
        let mut hosts = BTreeMap::<String, Offender>::new();
        for part in self.sums(sums).await?.into_iter().chain(of_gangs).map(SumRow::into_offender) {
            for name in names_in(&part.name) {
                hosts
                    .entry(name.into())
                    .or_insert_with(|| Offender { name: name.into(), ..Offender::default() })
                    .add(&part);
            }
        }
        Ok(hosts.into_values().collect())
    }

    /// Each row's name lists hosts.
    async fn failures_on_further_hosts(&self, scope: &Scope) -> Result<Vec<SumRow>, StoreError> {
        let mut parameters = Parameters::default();
        let sql = format!(
            "SELECT gang_hosts AS name, CAST(1 AS BIGINT) AS attempts, {} FROM attempt_index \
             WHERE gang_hosts <> '' AND gang_hosts <> ' ' AND {} AND {}",
            MEASURES.join(", "),
            scope.conditions("workload", &mut parameters),
            scope.window(&mut parameters)
        );
        self.scan(AssertSqlSafe(sql), &parameters.0).await
    }

    /// In no order, and without their reasons.
    pub async fn previews(&self, scope: &Scope) -> Result<Vec<Preview>, StoreError> {
        let keys = "namespace, name, kind";
        let has_any = Preview::EFFECTS.map(|effect| category::has_effect(effect, true)).join(" OR ");
        let grouping = format!("{keys} HAVING {has_any}");
        let sums = Sums { scope, dimension: Dimension::KindsByWorkload, widths: &WIDTHS, keys, grouping: &grouping };
        let mut failures = BTreeMap::<_, u64>::new();
        for sum in self.sums(sums).await? {
            for (effect, _) in
                category::unpack(sum.kind).effects().filter(|(effect, _)| Preview::EFFECTS.contains(effect))
            {
                *failures.entry((effect, sum.namespace.clone(), sum.name.clone())).or_default() +=
                    sum.attempts.unsigned_abs();
            }
        }
        let preview = |((effect, namespace, workload), failures)| Preview {
            effect,
            namespace,
            workload,
            failures,
            why: String::new(),
        };
        Ok(failures.into_iter().map(preview).collect())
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
