//! The version of the archive's schema, and the migrations between versions.

use recap_core::{Error, ErrorKind};
use rusqlite::{Connection, TransactionBehavior};

use super::SqliteError;

/// The application id in the file's header, which spells "RCAP".
const APPLICATION_ID: i32 = 0x5243_4150;

/// The migrations. A file of version N has had the first N. Never change a released one: add a step, and put a file
/// that it stored in `tests/fixtures/archives`. A change to `words.rs` needs a step that reindexes.
pub const STEPS: [&str; 6] = [
    include_str!("schema.sql"),
    include_str!("owners.sql"),
    include_str!("folds.sql"),
    include_str!("states.sql"),
    include_str!("summaries.sql"),
    include_str!("callers.sql"),
];

/// Takes the file through the `steps` that it lacks, all or none.
pub fn migrate(database: &mut Connection, steps: &[&str]) -> Result<(), SqliteError> {
    let found = version(database, steps)?;
    if found == steps.len() {
        return Ok(());
    }
    if found == 0 {
        // Large pages take fewer writes, and the vacuum lets the file shrink. Neither can be set in a transaction.
        database.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = incremental")?;
    }
    let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // The version is read again, because another process may have migrated first.
    for step in &steps[version(&change, steps)?..] {
        change.execute_batch(step)?;
    }
    change.pragma_update(None, "application_id", APPLICATION_ID)?;
    change.pragma_update(None, "user_version", steps.len() as i64)?;
    Ok(change.commit()?)
}

fn version(database: &Connection, steps: &[&str]) -> Result<usize, SqliteError> {
    let header = "SELECT application_id, user_version, EXISTS (SELECT * FROM sqlite_schema) \
                  FROM pragma_application_id, pragma_user_version";
    let refuse = |problem: &str| {
        Err(Error::new(ErrorKind::Io, format!("{} {problem}", database.path().unwrap_or_default())).into())
    };
    match database.query_row(header, [], |row| <(i32, u32, bool)>::try_from(row))? {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version, _) if version as usize <= steps.len() => Ok(version as usize),
        (APPLICATION_ID, ..) => refuse("is the archive of a later recap. Upgrade this one"),
        _ => refuse("is another program's database. Change recap.archive.path"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDITION: &str = "ALTER TABLE entries ADD COLUMN length INTEGER; UPDATE entries SET length = length(text)";

    fn first_version() -> Connection {
        let mut database = Connection::open_in_memory().unwrap();
        migrate(&mut database, &STEPS[..1]).unwrap();
        database
            .execute("INSERT INTO entries VALUES (1, 0, 1, 0, 3, 1, 1, 'User', 'person', 1, 1, 'kept')", [])
            .unwrap();
        database
    }

    #[test]
    fn an_older_file_gets_only_the_steps_that_it_lacks() {
        let mut database = first_version();
        for _ in 0..2 {
            migrate(&mut database, &[STEPS[0], ADDITION]).unwrap();
        }
        let entry = database.query_row("SELECT text, length FROM entries", [], |row| row.try_into());
        assert_eq!(entry, Ok(("kept".to_owned(), 4)));
    }

    #[test]
    fn a_step_that_fails_leaves_the_file_as_it_was() {
        let mut database = first_version();
        assert!(migrate(&mut database, &[STEPS[0], ADDITION, "DROP TABLE missing"]).is_err());
        assert_eq!(version(&database, &STEPS).unwrap(), 1);
        assert_eq!(database.column_exists(None::<&str>, "entries", "length"), Ok(false));
    }
}
