//! A fresh database for each test.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::pooler::{Pooler, Route};
use super::proxy::{Fault, Proxy};
use super::*;

pub struct Database {
    /// For retryd. The test's own statements go by `direct_url`.
    pub url: String,
    pub direct_url: String,
    pooler: Option<Pooler>,
    home: Home,
}

enum Home {
    Folder(TempDir),
    SharedServer { url: String, name: String },
    OwnServer(TempDir),
}

impl Database {
    fn new(url: String, home: Home) -> Self {
        Self { direct_url: url.clone(), url, pooler: None, home }
    }

    pub fn by(mut self, route: Route) -> Self {
        if route != Route::Direct {
            self.url.clone_from(&self.pooler.insert(Pooler::before(&self.direct_url, route)).url);
        }
        self
    }

    /// Puts it some milliseconds away from retryd, for as long as the proxy lasts.
    pub fn move_away(&mut self) -> Proxy {
        let (_, address) = self.url.rsplit_once(':').unwrap();
        let port = address.split('/').next().unwrap();
        let proxy = Proxy::to(port.parse().unwrap());
        proxy.set(Fault::Delay(Duration::from_millis(4)));
        self.url = self.url.replace(port, &proxy.port.to_string());
        proxy
    }

    /// A streaming copy of a whole server.
    pub fn standby(&self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("scripts/postgres");
        let url = printed(command.arg("standby").arg(folder.path().join("postgres")).arg(&self.direct_url), "");
        Self::new(format!("{}/postgres", url.trim()), Home::OwnServer(folder))
    }

    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(format!("sqlite://{}/retryd.db", folder.path().display()), Home::Folder(folder))
    }

    pub fn postgres() -> Self {
        Self::postgres_with("")
    }

    /// `options` are those of CREATE DATABASE.
    pub fn postgres_with(options: &str) -> Self {
        let (shared, name) = (
            std::env::var("TEST_DATABASE_URL").expect("TEST_DATABASE_URL is not set; run scripts/test"),
            format!("retryd_{}", fresh()),
        );
        execute(&shared, &format!("CREATE DATABASE {name} {options}"));
        let url = format!("{shared}{}dbname={name}", if shared.contains('?') { '&' } else { '?' });
        Self::new(url, Home::SharedServer { url: shared, name })
    }

    /// Plain Postgres that retryd takes for Citus. It refuses a statement that writes more than one workflow's attempts.
    pub fn posing_as_citus() -> Self {
        let database = Self::postgres();
        database.migrate();
        database.execute(
            "CREATE TABLE pg_dist_partition AS SELECT 'attempts'::regclass AS logicalrelid;
             CREATE FUNCTION one_shard() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN
                 ASSERT (SELECT count(DISTINCT workflow_id) FROM written) <= 1; RETURN NULL; END $$;
             CREATE TRIGGER one_shard AFTER INSERT ON attempts REFERENCING NEW TABLE AS written
                 FOR EACH STATEMENT EXECUTE FUNCTION one_shard()",
        );
        database
    }

    /// A whole server, for tests that crash it.
    pub fn own_postgres(settings: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url =
            printed(Command::new("scripts/postgres").arg("up").arg(folder.path().join("postgres")).args(settings), "");
        Self::new(format!("{}/postgres", url.trim()), Home::OwnServer(folder))
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self.home, Home::Folder(_))
    }

    pub fn folder(&self) -> &std::path::Path {
        let (Home::Folder(folder) | Home::OwnServer(folder)) = &self.home else { panic!("the server is shared") };
        folder.path()
    }

    pub fn crash(&self) {
        printed(Command::new("scripts/postgres").arg("down").arg(self.folder().join("postgres")), "");
    }

    pub fn restart(&self) {
        printed(Command::new("scripts/postgres").arg("up").arg(self.folder().join("postgres")), "");
    }

    /// Brings the schema and the index up to date, and returns what `retryd migrate` printed.
    pub fn migrate(&self) -> String {
        printed(retryd().args(["migrate", "--database", &self.url]), "")
    }

    pub fn execute(&self, sql: &str) {
        execute(&self.direct_url, sql);
    }

    /// `None` if the database refuses the statement. `rows` is what follows FROM.
    pub fn count(&self, rows: &str) -> Option<i64> {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {rows}"));
        let counted = async {
            if self.is_sqlite() {
                sqlx::query_scalar(sql).fetch_one(&mut SqliteConnection::connect(&self.url).await?).await
            } else {
                sqlx::query_scalar(sql).fetch_one(&mut PgConnection::connect(&self.direct_url).await?).await
            }
        };
        block_on(counted).ok()
    }
}

fn execute(url: &str, sql: &str) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql));
    block_on(async {
        match url.starts_with("sqlite") {
            true => sql.execute(&mut SqliteConnection::connect(&format!("{url}?mode=rwc")).await?).await.map(drop),
            false => sql.execute(&mut PgConnection::connect(url).await?).await.map(drop),
        }
    })
    .unwrap();
}

impl Drop for Database {
    fn drop(&mut self) {
        match &self.home {
            Home::Folder(_) => {}
            Home::SharedServer { url, name } => execute(url, &format!("DROP DATABASE {name} WITH (FORCE)")),
            Home::OwnServer(_) => self.crash(),
        }
    }
}
