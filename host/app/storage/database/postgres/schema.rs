//! The version of the database's schema, and the migrations between versions.

use tokio_postgres::{Client, GenericClient};

use super::{PostgresError, WRITE_LOCK};

/// The migrations. A database of version N has had the first N. Never change a released one: add a step.
const STEPS: [&str; 1] = [include_str!("schema.sql")];
const START: &str = "CREATE TABLE schema_version (version integer NOT NULL); INSERT INTO schema_version VALUES (0)";

/// Takes the database through the steps that it lacks, all or none. Replicas that start together wait for the first.
pub async fn migrate(client: &mut Client) -> Result<(), PostgresError> {
    if version(client).await? == Some(STEPS.len()) {
        return Ok(());
    }
    let change = client.transaction().await?;
    change.batch_execute(WRITE_LOCK).await?;
    let about = "SELECT current_setting('server_encoding'), EXISTS (SELECT FROM pg_namespace WHERE nspname = 'recap')";
    let about = change.query_one(about, &[]).await?;
    if !["UTF8", "SQL_ASCII"].contains(&about.get(0)) {
        return Err(PostgresError::Unusable("its encoding cannot hold all text. Create it with ENCODING 'UTF8'"));
    }
    // With IF NOT EXISTS, even a schema that an administrator has made would need the right to create one.
    if !about.get::<_, bool>(1) {
        change.batch_execute("CREATE SCHEMA recap").await?;
    }
    let found = version(&change).await?;
    for step in found.is_none().then_some(&START).into_iter().chain(&STEPS[found.unwrap_or(0)..]) {
        change.batch_execute(step).await?;
    }
    change.execute("UPDATE schema_version SET version = $1", &[&(STEPS.len() as i32)]).await?;
    Ok(change.commit().await?)
}

/// Returns `None` for a database that has nothing of recap's yet.
async fn version(client: &impl GenericClient) -> Result<Option<usize>, PostgresError> {
    let table = "SELECT FROM pg_tables WHERE schemaname = 'recap' AND tablename = 'schema_version'";
    if client.query_opt(table, &[]).await?.is_none() {
        return Ok(None);
    }
    let version = client.query_one("SELECT version FROM recap.schema_version", &[]).await?.try_get::<_, i32>(0)?;
    match usize::try_from(version).ok().filter(|&version| version <= STEPS.len()) {
        None => Err(PostgresError::Unusable("it is the archive of a later recap. Upgrade this one")),
        known => Ok(known),
    }
}
