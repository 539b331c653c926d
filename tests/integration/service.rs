//! `recap service`, with stubs for the managers that note how they were called.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

pub const ODD_FOLDER: &str = "my \"100%\" <$HOME> & \\co";
const MANAGERS: [(&str, &str, &str); 2] = [
    ("systemd", "systemctl", ".config/systemd/user/recap.service"),
    ("launchd", "launchctl", "Library/LaunchAgents/recap.serve.plist"),
];

fn stub(home: &Home, program: &str, script: &str) {
    let path = home.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn service(home: &Home, args: &[&str]) -> Finished {
    home.command(&[&["service"], args].concat()).env("PATH", home.path("bin")).env("RECAP_TOKEN", "walrus").finish()
}

#[test]
fn install_starts_the_service_and_remove_undoes_it() {
    let calls = [
        "--user daemon-reload\n--user enable recap.service\n--user restart recap.service\n--user disable --now recap.service\n",
        "/recap.serve.plist\nbootout gui/",
    ];
    for ((manager, program, file), calls) in MANAGERS.into_iter().zip(calls) {
        let home = Home::new();
        stub(&home, program, "echo \"$@\" >>calls; [ $1 != print ]");
        let flags = ["--manager", manager, "--", "--listen", "127.0.0.1:7400"];
        let printed = service(&home, &[&["install", "--print"], &flags[..]].concat()).ok().stdout;
        assert!(!home.path("calls").exists() && !home.path(file).exists());
        assert_has(&printed, &[env!("CARGO_BIN_EXE_recap"), "serve", "127.0.0.1:7400"]);
        assert_lacks(&printed, &["walrus"]);

        service(&home, &[&["install"], &flags[..]].concat()).ok();
        assert_eq!(home.read(file), printed);
        assert_has(&service(&home, &["remove", "--manager", manager]).ok().stdout, &["Removed"]);
        assert_has(&home.read("calls"), &[calls]);
        assert_has(&service(&home, &["remove", "--manager", manager]).ok().stdout, &["There is no service"]);
    }
}

#[test]
fn installing_again_waits_until_launchd_has_let_the_old_job_go() {
    let home = Home::new();
    // The old job is still there for the first three looks.
    let script = r#"read looks <looks; case $1 in
        print) echo $((looks + 1)) >looks; [ $looks -lt 3 ] ;;
        bootstrap) [ $looks -gt 3 ] || { echo "Bootstrap failed: 5: Input/output error" >&2; exit 5; } ;;
    esac"#;
    stub(&home, "launchctl", script);
    home.write("looks", "0\n");
    service(&home, &["install", "--manager", "launchd"]).ok();
    assert_eq!(home.read("looks"), "4\n");
}

#[test]
fn a_path_stays_one_word_whatever_it_holds() {
    let home = Home::new();
    let print =
        |manager| service(&home, &["install", "--print", "--manager", manager, "--plugins", ODD_FOLDER]).ok().stdout;
    assert_has(&print("systemd"), &["ExecStart=:", r#"/my \"100%%\" <$HOME> & \\co""#]);
    assert_has(&print("launchd"), &[r#"/my &quot;100%&quot; &lt;$HOME&gt; &amp; \co</string>"#]);
}

#[test]
fn what_would_fail_out_of_sight_is_refused() {
    let (home, (manager, program, file)) = (Home::new(), MANAGERS[0]);
    let install = |flags: &[&str]| service(&home, &[&["install", "--manager", manager, "--"], flags].concat());
    assert_has(&install(&["--lisen", "x"]).stderr, &["--listen"]);
    assert_has(&install(&["--listen", "7400"]).failed(), &["is no host:port"]);
    assert_has(&install(&["--log", "recap.log"]).failed(), &["Give the whole path of recap.log"]);
    assert_has(&install(&["--config", "/no/such.json"]).failed(), &["cannot read the config"]);
    assert_has(&install(&["--listen", "x\nExecStart=/bin/true"]).failed(), &["line break"]);
    assert!(!home.path(file).exists());

    stub(&home, program, "echo Failed to connect to bus >&2; exit 1");
    assert_has(&install(&[]).failed(), &["is written, but", "Failed to connect to bus", "login session"]);
    service(&home, &["remove", "--manager", manager]).ok();

    home.write(file, "# Mine.");
    assert_has(&install(&[]).failed(), &["recap did not write"]);
    assert_has(&service(&home, &["remove", "--manager", manager]).failed(), &["recap did not write"]);
    assert_eq!(home.read(file), "# Mine.");
}
