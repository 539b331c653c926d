//! A stand-in for `systemctl`, which really starts and stops the command of recap's unit.

use std::os::unix::fs::PermissionsExt;

use super::*;

const SCRIPT: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
cd "$HOME"
[ "$2" = restart ] && [ -e manager/refuses ] && exit 1
echo "$*" >>manager/calls
case $2 in restart | disable)
  if read -r pid 2>/dev/null <manager/pid; then
    kill "$pid"
    while grep -qs recap "/proc/$pid/cmdline"; do sleep 0.02; done
    rm manager/pid
  fi
esac
if [ "$2" = restart ]; then
  eval "set -- $(sed -n 's/^ExecStart=://p' .config/systemd/user/recap.service)"
  "$@" </dev/null >>manager/log 2>&1 &
  echo $! >manager/pid
fi
"#;

pub struct Manager {
    /// The folder to put on the `PATH`.
    pub folder: PathBuf,
    /// A free address for the service.
    pub url: String,
}

impl Manager {
    pub fn install(home: &Home) -> Self {
        std::fs::set_permissions(home.write("manager/systemctl", SCRIPT), PermissionsExt::from_mode(0o755)).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        Self { folder: home.path("manager"), url: format!("http://{address}") }
    }

    pub fn restarts(&self) -> usize {
        std::fs::read_to_string(self.folder.join("calls")).unwrap_or_default().matches("restart").count()
    }

    pub fn is_running(&self) -> bool {
        self.folder.join("pid").exists()
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        let mut stop = Command::new(self.folder.join("systemctl"));
        let _ = stop.args(["--user", "disable"]).env("HOME", self.folder.parent().unwrap()).status();
    }
}
