//! Brings a database's schema up to date. Any number of replicas may do so at once, also through a pooler.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Connection as _, SqlSafeStr};

use super::connection::{Connection, Lock};
use super::{StoreError, format1};

/// One version of the schema.
struct Version {
    name: &'static str,
    postgres: &'static str,
    sqlite: &'static str,
}

/// Oldest first. A released entry is never edited. One that needs the attempts must be run after `format1::convert`.
const VERSIONS: &[Version] = &[
    Version {
        name: "create",
        postgres: include_str!("../../migrations/postgres/0001_create.sql"),
        sqlite: include_str!("../../migrations/sqlite/0001_create.sql"),
    },
    Version {
        name: "observations",
        postgres: include_str!("../../migrations/postgres/0002_observations.sql"),
        sqlite: include_str!("../../migrations/sqlite/0002_observations.sql"),
    },
    Version {
        name: "index",
        postgres: include_str!("../../migrations/postgres/0003_index.sql"),
        sqlite: include_str!("../../migrations/sqlite/0003_index.sql"),
    },
    Version {
        name: "no triggers",
        postgres: include_str!("../../migrations/postgres/0004_no_triggers.sql"),
        sqlite: include_str!("../../migrations/sqlite/0004_no_triggers.sql"),
    },
    Version {
        name: "fingerprints",
        postgres: include_str!("../../migrations/postgres/0005_fingerprints.sql"),
        sqlite: include_str!("../../migrations/sqlite/0005_fingerprints.sql"),
    },
    Version {
        name: "names and notices",
        postgres: include_str!("../../migrations/postgres/0006_names_and_notices.sql"),
        sqlite: include_str!("../../migrations/sqlite/0006_names_and_notices.sql"),
    },
];

/// Returns whether attempts of an older format were converted.
pub(super) async fn migrate(mut connection: Connection) -> Result<bool, StoreError> {
    match &mut connection {
        Connection::Postgres(session) => {
            // The migrator's own lock would outlive a transaction, and so be left with a pooler's other clients.
            let mut transaction = session.connection.begin().await?;
            sqlx::raw_sql(Lock::Schema.statement()).execute(&mut *transaction).await?;
            let mut migrator = migrator(|version| version.postgres);
            migrator.set_locking(false);
            migrator.run_direct(None, &mut *transaction, false).await.map_err(migration_failure)?;
            transaction.commit().await?;
        }
        Connection::Sqlite(connection) => {
            migrator(|version| version.sqlite).run_direct(None, connection, false).await.map_err(migration_failure)?;
        }
    }
    let has_converted = format1::convert(&mut connection).await?;
    connection.close().await;
    Ok(has_converted)
}

fn migrator(dialect: fn(&Version) -> &'static str) -> Migrator {
    let migration = |(version, number): (&Version, i64)| {
        Migration::new(number, version.name.into(), MigrationType::Simple, dialect(version).into_sql_str(), false)
    };
    Migrator::with_migrations(VERSIONS.iter().zip(1..).map(migration).collect())
}

fn migration_failure(error: MigrateError) -> StoreError {
    match error {
        MigrateError::VersionMissing(version) => StoreError::Misconfigured(format!(
            "the database has schema version {version}, which is newer than this retryd knows ({}); upgrade retryd, or restore a backup",
            VERSIONS.len()
        )),
        MigrateError::VersionMismatch(version) => StoreError::Misconfigured(format!(
            "the database's migration {version} is not retryd's; give retryd a database of its own"
        )),
        error => StoreError::Unavailable(error.to_string()),
    }
}
