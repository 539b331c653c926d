//! `recap.archive.url`: where PostgreSQL is, and how the connection to it is secured.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use recap_core::formats::fingerprint::{Digest, digest};
use tokio_postgres::config::{Host, SslMode};

use super::expand_home;

const SHAPE: &str = "an address such as postgres://USER:PASSWORD@HOST:5432/DATABASE";
const ENCODED: &str =
    "an address with an @ only before its host. Write any other as %40, or put the password in PGPASSWORD";
const MODES: &str = "an address whose sslmode is disable or verify-full";
const PARAMETERS: &str =
    "an address with a port that is a number, and only the parameters that the guide for teams lists";

/// It is not `Debug`, and it is shown without its password.
#[derive(Clone)]
pub struct PostgresUrl {
    pub settings: tokio_postgres::Config,
    pub root_certificates: Option<PathBuf>,
    /// Tells one address and password from another.
    pub digest: Digest,
}

impl PostgresUrl {
    /// `password` serves if the address has none. The error says what was expected, and quotes nothing.
    pub fn parse(text: &str, password: Option<String>) -> Result<Self, &'static str> {
        if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
            return Err(SHAPE);
        }
        // The rest of a password with an @ would be taken for the host, which messages show. So would that of a query.
        let is_in_query =
            |(before, _): (&str, &str)| before.split_once('?').is_some_and(|(_, query)| query.contains('='));
        if text.matches('@').count() > 1 || text.split_once('@').is_some_and(is_in_query) {
            return Err(ENCODED);
        }
        let after_user = text.find('@').unwrap_or(0);
        let (address, query) = text.split_at(text[after_user..].find('?').map_or(text.len(), |at| after_user + at));
        let (mut mode, mut root_certificates, mut others) = (None, None, Vec::new());
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", file)) => {
                    root_certificates = Some(expand_home(&percent_decode_str(file).decode_utf8_lossy()))
                }
                _ => others.push(pair),
            }
        }
        let mut settings: tokio_postgres::Config =
            format!("{address}?{}", others.join("&")).parse().map_err(|_| PARAMETERS)?;
        if settings.get_user().is_some_and(|user| user.contains(['/', '?'])) {
            return Err(ENCODED);
        }
        if settings.get_hosts().is_empty() {
            return Err(SHAPE);
        }
        let is_local =
            settings.get_hosts().iter().all(is_local) && settings.get_hostaddrs().iter().all(IpAddr::is_loopback);
        // libpq's weaker modes would let anybody on the way read the conversations.
        settings.ssl_mode(match mode {
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer") if is_local && root_certificates.is_none() => SslMode::Disable,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err(MODES),
        });
        if let Some(password) = password.as_ref().filter(|_| settings.get_password().is_none()) {
            settings.password(password);
        }
        Ok(Self { settings, root_certificates, digest: digest([text, &password.unwrap_or_default()]) })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ports = self.settings.get_ports().iter().chain(&[5432]).cycle();
        let mut hosts = self.settings.get_hosts().iter().zip(ports).map(|(host, port)| match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(folder) => folder.display().to_string(),
        });
        write!(formatter, "postgres://{}/{}", hosts.join(","), self.settings.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_needed_unless_the_host_is_this_machine_or_it_is_switched_off() {
        let cases = [
            ("postgres://u:hunter2@db.example/team", "postgres://db.example:5432/team", true),
            ("postgresql://u:hun/ter?2@db.example:6432/team?sslmode=prefer", "postgres://db.example:6432/team", true),
            ("postgres://db.example/team?password=hunter2&sslmode=disable", "postgres://db.example:5432/team", false),
            ("postgres://u:hunter2@localhost/team", "postgres://localhost:5432/team", false),
            ("postgres://u:hunter2@[::1]/team?sslmode=verify-full", "postgres://[::1]:5432/team", true),
            ("postgres://u@127.0.0.1/team?sslrootcert=/ca.pem", "postgres://127.0.0.1:5432/team", true),
            ("postgres://u@localhost:1,db.example:2/team", "postgres://localhost:1,db.example:2/team", true),
            ("postgres://u@localhost/team?hostaddr=192.0.2.1", "postgres://localhost:5432/team", true),
            ("postgres:///team?host=/run/postgresql", "postgres:///run/postgresql/team", false),
        ];
        for (text, shown, needs_tls) in cases {
            let url = PostgresUrl::parse(text, None).unwrap();
            assert_eq!((url.to_string(), url.settings.get_ssl_mode() == SslMode::Require), (shown.into(), needs_tls));
        }
    }

    #[test]
    fn an_address_that_could_show_its_password_is_refused() {
        let cases = [
            ("mysql://u:hunter2@db.example/team", SHAPE),
            ("host=db.example password=hunter2", SHAPE),
            ("postgres://", SHAPE),
            ("postgres://u:hun@ter2@db.example/team", ENCODED),
            ("postgres://db.example/team?password=hun@ter2", ENCODED),
            ("postgres://db.example:5432/team?password=hun@ter2", ENCODED),
            ("postgres://db.example:5432/team?user=me@corp&password=hunter2", ENCODED),
            ("postgres://u:hunter2/team", PARAMETERS),
            ("postgres://db.example/team?passwort=hunter2", PARAMETERS),
            ("postgres://db.example/team?sslmode=off", MODES),
        ];
        for (text, expected) in cases {
            assert_eq!(PostgresUrl::parse(text, None).err(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_password_in_the_address_wins_over_the_environments() {
        for (text, expected) in [("postgres://u:a%40b@localhost", "a@b"), ("postgres://u@localhost", "other")] {
            let url = PostgresUrl::parse(text, Some("other".into())).unwrap();
            assert_eq!(url.settings.get_password(), Some(expected.as_bytes()));
        }
    }
}
