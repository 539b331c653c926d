//! The files of `recap service`, before programs that read their formats.

use std::process::Command;

use crate::service::ODD_FOLDER;
use crate::support::*;

fn written(home: &Home, manager: &str, name: &str) -> std::path::PathBuf {
    let mut print = home.command(&["service", "install", "--print", "--manager", manager, "--plugins", ODD_FOLDER]);
    home.write(name, print.env("OPENCLAW_STATE_DIR", home.path(ODD_FOLDER)).finish().ok().stdout)
}

#[test]
#[ignore = "needs systemd-analyze: tests/run --all"]
fn systemd_accepts_the_unit() {
    let home = Home::new();
    let mut verify = Command::new("systemd-analyze");
    verify.args(["--user", "verify"]).arg(written(&home, "systemd", "units/recap.service"));
    verify
        .env_clear()
        .env("PATH", from_runner("PATH"))
        .env("HOME", home.path(""))
        .env("XDG_RUNTIME_DIR", home.path(""));
    assert_lacks(&verify.finish().ok().stderr, &["recap.service"]);
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn the_launchd_agent_is_a_property_list() {
    let home = Home::new();
    let read = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent =
        Command::new("python3").args(["-c", read]).arg(written(&home, "launchd", "agent.plist")).finish().json();
    assert_eq!(
        agent["ProgramArguments"],
        json!([env!("CARGO_BIN_EXE_recap"), "serve", "--plugins", home.path(ODD_FOLDER)])
    );
    assert_eq!(agent["EnvironmentVariables"], json!({ "OPENCLAW_STATE_DIR": home.path(ODD_FOLDER) }));
}
