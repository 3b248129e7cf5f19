//! How the names in a filter are looked for. A whole name has an index, and a part of one has none.

use sqlx::AssertSqlSafe;

use super::index::hash_of;
use super::statement::Parameter::{Bytes, Integer, Text};
use super::statement::Parameters;
use super::{AttemptFilter, Scope, Store, StoreError};

/// Few workflows share an id, since that takes one for each namespace.
const MAX_NAMESAKES: i64 = 100;

/// One way in which an attempt can have a name.
pub(super) enum Match {
    Anything,
    Pod(i64),
    Node(i64),
    Host(String),
    Workflows(Vec<(Vec<u8>,)>),
    /// These three hold patterns.
    BlamedHost(String),
    GangMember(String),
    Part(String),
}

/// An attempt must have one match of each.
pub(super) struct Names {
    pub host: Vec<Match>,
    pub search: Vec<Match>,
}

/// The pattern for `LIKE … ESCAPE '!'`.
pub(super) fn containing(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

fn containing_the_word(word: &str) -> String {
    containing(&format!(" {word} "))
}

impl Match {
    pub(super) fn condition<'a>(&'a self, parameters: &mut Parameters<'a>) -> String {
        let mut like =
            |column: &str, pattern: &'a str| format!("{column} LIKE {} ESCAPE '!'", parameters.bind(Text(pattern)));
        match self {
            Self::Anything => "TRUE".into(),
            Self::BlamedHost(pattern) => format!("gang_hosts <> '' AND {}", like("gang_hosts", pattern)),
            Self::GangMember(pattern) => format!("gang_hosts <> '' AND {}", like("names || ' '", pattern)),
            Self::Part(pattern) => like("names", pattern),
            Self::Pod(hash) => format!("pod_hash = {}", parameters.bind(Integer(*hash))),
            Self::Node(hash) => format!("node_hash <> 0 AND node_hash = {}", parameters.bind(Integer(*hash))),
            Self::Host(name) => format!("host = {}", parameters.bind(Text(name))),
            Self::Workflows(ids) => {
                let ids: Vec<_> = ids.iter().map(|(id,)| parameters.bind(Bytes(id))).collect();
                format!("workflow_id IN ({})", ids.join(", "))
            }
        }
    }

    /// For a pod or a workflow, the `+ 0` keeps the planner from looking for so few rows in the order of time.
    pub(super) fn time_column(&self) -> &'static str {
        if matches!(self, Self::Pod(_) | Self::Workflows(_)) { "ended_at + 0" } else { "ended_at" }
    }
}

impl Names {
    pub(super) fn is_a_part(&self) -> bool {
        matches!(self.search[..], [Match::Part(_)])
    }
}

impl Store {
    pub(super) async fn names_in(&self, filter: &AttemptFilter) -> Result<Names, StoreError> {
        let host = match filter.host.as_str() {
            "" => vec![Match::Anything],
            host => vec![Match::Host(host.into()), Match::BlamedHost(containing_the_word(host))],
        };
        let search = match filter.search.text() {
            "" => vec![Match::Anything],
            text => self.matches_of(&filter.scope, text).await?,
        };
        Ok(Names { host, search })
    }

    /// Every kind of thing that has this whole name. Within the scope's cluster and namespace, so that it tells nothing of
    /// other tenants.
    async fn matches_of(&self, scope: &Scope, text: &str) -> Result<Vec<Match>, StoreError> {
        let tenant = Scope { workload: String::new(), ..scope.clone() };
        let hash = hash_of(text);
        let mut found = Vec::new();
        for way in [
            Match::Pod(hash),
            Match::Node(hash),
            Match::Host(text.into()),
            Match::GangMember(containing_the_word(text)),
        ] {
            let mut parameters = Parameters::default();
            let sql = format!(
                "SELECT 1 FROM attempt_index WHERE {} AND {} ORDER BY {} DESC LIMIT 1",
                tenant.conditions("workload", &mut parameters),
                way.condition(&mut parameters),
                way.time_column()
            );
            if !self.scan::<()>(AssertSqlSafe(sql), &parameters.0).await?.is_empty() {
                found.push(way);
            }
        }
        let sql = "SELECT workflow_id FROM workflows WHERE name_hash = $3 AND cluster = $1 AND ($2 = '' OR namespace = $2) LIMIT $4";
        let ids = self
            .scan(sql, &[Text(&scope.cluster), Text(&scope.namespace), Integer(hash), Integer(MAX_NAMESAKES)])
            .await?;
        found.extend((!ids.is_empty()).then_some(Match::Workflows(ids)));
        Ok(if found.is_empty() { vec![Match::Part(containing(text))] } else { found })
    }
}
