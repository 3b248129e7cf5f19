//! A statement's parameters and rows, the same for both databases. Users' text reaches SQL only as a parameter.

use jiff::Timestamp;
use sqlx::FromRow;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteRow};

#[derive(Clone, Copy)]
pub(super) enum Parameter<'a> {
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl From<Timestamp> for Parameter<'_> {
    fn from(time: Timestamp) -> Self {
        Self::Integer(time.as_microsecond())
    }
}

pub(super) fn time_of(microseconds: i64) -> Timestamp {
    Timestamp::from_microsecond(microseconds).unwrap_or_default()
}

/// A parameter of a query that may outlive its caller.
pub(super) enum OwnedParameter {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<&Parameter<'_>> for OwnedParameter {
    fn from(parameter: &Parameter<'_>) -> Self {
        match *parameter {
            Parameter::Integer(number) => Self::Integer(number),
            Parameter::Text(text) => Self::Text(text.into()),
            Parameter::Bytes(bytes) => Self::Bytes(bytes.into()),
        }
    }
}

impl<'a> From<&'a OwnedParameter> for Parameter<'a> {
    fn from(parameter: &'a OwnedParameter) -> Self {
        match parameter {
            OwnedParameter::Integer(number) => Self::Integer(*number),
            OwnedParameter::Text(text) => Self::Text(text),
            OwnedParameter::Bytes(bytes) => Self::Bytes(bytes),
        }
    }
}

/// The parameters of a statement that is put together from parts.
#[derive(Default)]
pub(super) struct Parameters<'a>(pub Vec<Parameter<'a>>);

impl<'a> Parameters<'a> {
    /// Returns its placeholder.
    pub(super) fn bind(&mut self, parameter: impl Into<Parameter<'a>>) -> String {
        self.0.push(parameter.into());
        format!("${}", self.0.len())
    }
}

pub(super) trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

/// The statement with its parameters bound. A macro, since the two databases' queries share no type.
macro_rules! bound {
    ($sql:expr, $parameters:expr) => {
        $parameters.iter().fold(sqlx::query_as($sql), |query, parameter| match *parameter {
            Parameter::Integer(number) => query.bind(number),
            Parameter::Text(text) => query.bind(text),
            Parameter::Bytes(bytes) => query.bind(bytes),
        })
    };
}
pub(super) use bound;

/// A row that is sent to the database, many at a time. [`columns!`] implements it.
pub(super) trait Columns: Sync {
    const NAMES: &[&str];

    fn postgres_values(&self) -> Result<PgArguments, BoxDynError>;

    /// One array for each column.
    fn postgres_arrays(rows: &[&Self]) -> Result<PgArguments, BoxDynError>;

    fn sqlite_values(&self) -> Result<SqliteArguments, BoxDynError>;
}

/// Declares a struct, and binds each of its fields to the column of the same name.
macro_rules! columns {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident { $($column:ident: $type:ty,)* }) => {
        $(#[$meta])*
        $visibility struct $name {
            $(pub $column: $type,)*
        }

        impl $crate::store::statement::Columns for $name {
            const NAMES: &[&str] = &[$(stringify!($column)),*];

            fn postgres_values(&self) -> Result<sqlx::postgres::PgArguments, sqlx::error::BoxDynError> {
                let mut arguments = sqlx::postgres::PgArguments::default();
                $(sqlx::Arguments::add(&mut arguments, &self.$column)?;)*
                Ok(arguments)
            }

            fn postgres_arrays(rows: &[&Self]) -> Result<sqlx::postgres::PgArguments, sqlx::error::BoxDynError> {
                let mut arguments = sqlx::postgres::PgArguments::default();
                $(sqlx::Arguments::add(&mut arguments, rows.iter().map(|row| &row.$column).collect::<Vec<_>>())?;)*
                Ok(arguments)
            }

            fn sqlite_values(&self) -> Result<sqlx::sqlite::SqliteArguments, sqlx::error::BoxDynError> {
                let mut arguments = sqlx::sqlite::SqliteArguments::default();
                $(sqlx::Arguments::add(&mut arguments, &self.$column)?;)*
                Ok(arguments)
            }
        }
    };
}
pub(super) use columns;
