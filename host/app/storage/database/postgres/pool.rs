//! Connecting to PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Hook, HookError, Manager, Pool, Runtime};
use recap_core::{Error, Result};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::NoTls;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{PostgresError, schema};
use crate::config::PostgresUrl;

/// With the one for its locks, eight replicas stay within PostgreSQL's usual 100 connections.
const MAX_CONNECTIONS: usize = 10;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// A host that has vanished is given up after this long.
const SILENCE: Duration = Duration::from_secs(20);
/// Every frequent query has an index, but a plan that is cached while the tables are small would scan them. A replica
/// that freezes in a transaction loses it, so that it blocks no other.
const SETTINGS: &str = "SET search_path = recap; SET enable_seqscan = off; SET jit = off; \
                        SET idle_in_transaction_session_timeout = '30s'; SET idle_session_timeout = 0";

pub fn new(url: &PostgresUrl) -> Result<Pool> {
    let mut settings = url.settings.clone();
    settings.application_name(url.settings.get_application_name().unwrap_or("recap"));
    settings.connect_timeout(*url.settings.get_connect_timeout().unwrap_or(&(CONNECT_TIME / 2)));
    settings.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 4);
    let manager = match settings.get_ssl_mode() {
        SslMode::Disable => Manager::new(settings, NoTls),
        _ => Manager::new(settings, MakeRustlsConnect::new(tls(url)?)),
    };
    let set_up = Hook::async_fn(|client, _| {
        Box::pin(async { set_up(client).await.map_err(|error| HookError::message(error.with_fix())) })
    });
    let pool = Pool::builder(manager).max_size(MAX_CONNECTIONS).runtime(Runtime::Tokio1).post_create(set_up);
    pool.wait_timeout(Some(CONNECT_TIME)).create_timeout(Some(CONNECT_TIME)).build().map_err(Error::config)
}

async fn set_up(client: &mut ClientWrapper) -> Result<(), PostgresError> {
    client.batch_execute(SETTINGS).await?;
    schema::migrate(client).await
}

/// The server's certificate and name are always checked, against `sslrootcert` or else the system's authorities.
fn tls(url: &PostgresUrl) -> Result<ClientConfig> {
    let failed = |cause: rustls::Error| Error::config(format!("cannot set up TLS for recap.archive.url: {cause}"));
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(failed)?;
    let Some(file) = &url.root_certificates else {
        return Ok(builder.with_platform_verifier().map_err(failed)?.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten());
    if roots.is_empty() {
        let fix = "Set sslrootcert in recap.archive.url to a readable PEM file";
        return Err(Error::config(format!("found no certificate in {}. {fix}", file.display())));
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
