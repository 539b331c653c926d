//! A real PostgreSQL server of one test's own, on loopback.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::sync::Mutex;

use rustix::process::Signal;

use super::*;

const NOBODY: u32 = 65534;

pub struct Postgres {
    dir: tempfile::TempDir,
    pub port: u16,
    server: Mutex<Option<Running>>,
}

impl Postgres {
    /// The user `recap` owns the database `team`, and is no superuser.
    pub fn start() -> Self {
        let postgres = Self { dir: tempfile::tempdir().unwrap(), port: free_port(), server: None.into() };
        postgres.hand_over(postgres.dir.path());
        let options = ["-D", "data", "-U", "admin", "-E", "UTF8", "--no-sync", "--auth-host=scram-sha-256"];
        succeed(postgres.program("initdb").args(options));
        postgres.resume();
        postgres.sql_in("postgres", &format!("CREATE USER recap PASSWORD '{}'", Self::password()));
        postgres.sql_in("postgres", "CREATE DATABASE team OWNER recap");
        postgres
    }

    pub fn password() -> String {
        ["plum", "by", "the", "well"].concat()
    }

    pub fn url(&self) -> String {
        format!("postgres://recap:{}@127.0.0.1:{}/team", Self::password(), self.port)
    }

    /// From now on it takes only TLS, with a certificate from [`certificates`].
    pub fn require_tls(&self, certificates: &Path) {
        for name in ["server.crt", "server.key"] {
            let path = self.dir.path().join("data").join(name);
            std::fs::copy(certificates.join(name), &path).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            self.hand_over(&path);
        }
        let rules = "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
        std::fs::write(self.dir.path().join("data/pg_hba.conf"), rules).unwrap();
        self.sql("ALTER SYSTEM SET ssl = on");
        self.stop();
        self.resume();
    }

    pub fn resume(&self) {
        let mut postgres = self.program("postgres");
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-k"]).arg(self.dir.path());
        let mut server = Running::start(&mut postgres);
        server.wait_for(&["ready to accept connections"]);
        *self.server.lock().unwrap() = Some(server);
    }

    /// Stops it as a crash would, without a checkpoint.
    pub fn stop(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            server.signal(Signal::QUIT).end();
        }
    }

    pub fn log(&self) -> String {
        self.server.lock().unwrap().as_ref().unwrap().said()
    }

    /// Runs a statement in recap's schema as the superuser, and returns its rows.
    pub fn sql(&self, statement: &str) -> String {
        self.sql_in("team", statement)
    }

    fn sql_in(&self, database: &str, statement: &str) -> String {
        succeed(self.client("psql", database).args(["-qAt", "-c", statement])).trim().into()
    }

    /// Starts `psql`, which runs each line that it is sent.
    pub fn session(&self) -> Running {
        Running::start(self.client("psql", "team").arg("-qAt"))
    }

    /// Returns every row of every table.
    pub fn dump(&self) -> String {
        succeed(self.client("pg_dump", "team").arg("--data-only"))
    }

    fn client(&self, name: &str, database: &str) -> Command {
        let mut client = self.program(name);
        client.args(["-U", "admin", "-d", database, "-p", &self.port.to_string(), "-h"]).arg(self.dir.path());
        client.env("PGOPTIONS", "-c search_path=recap");
        client
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(Path::new(&from_runner("RECAP_POSTGRES")).join(name));
        command.env_clear().env("LC_ALL", "C").current_dir(self.dir.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn hand_over(&self, path: &Path) {
        if rustix::process::geteuid().is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Returns a port below those that the system hands out, so that it is still free after a restart.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut taken = TAKEN.lock().unwrap();
    let is_free = |port: &u16| !taken.contains(port) && std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = std::iter::repeat_with(|| fastrand::u16(20_000..30_000)).find(is_free).unwrap();
    taken.push(port);
    port
}

/// Makes a folder with a new authority's `ca.crt`, and its `server.crt` and `server.key` for 127.0.0.1.
pub fn certificates() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let request = |arguments: &str| {
        let mut openssl = Command::new(Path::new(&from_runner("RECAP_POSTGRES")).join("openssl"));
        openssl.args("req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
        succeed(openssl.args(arguments.split(' ')).current_dir(dir.path()))
    };
    request("-subj /CN=authority -keyout ca.key -out ca.crt");
    request(
        "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    dir
}
