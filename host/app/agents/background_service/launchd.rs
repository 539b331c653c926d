//! An agent of launchd, on macOS.

use std::path::{Path, PathBuf};

use html_escape::encode_text;
use recap_core::Result;

use super::{Launch, MARK, run};

const LABEL: &str = "recap.serve";
/// launchd's own 20 are less than the server's usual grace.
const SECONDS_TO_EXIT: u32 = 30;

pub fn path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(format!("Library/LaunchAgents/{LABEL}.plist")))
}

pub fn agent(launch: &Launch) -> String {
    let string = |text: &str| format!("<string>{}</string>", encode_text(text));
    let command = String::from_iter(launch.command.iter().map(|word| format!("\n    {}", string(word))));
    let set = |(name, value): &(&str, String)| format!("<key>{name}</key>{}", string(value));
    let environment = String::from_iter(launch.environment.iter().map(set));
    let log = string(&launch.recap_home.join("serve.log").to_string_lossy());
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>{command}
  </array>
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{SECONDS_TO_EXIT}</integer>
  <key>StandardErrorPath</key>{log}
</dict>
</plist>
"#
    )
}

pub fn start(path: &Path) -> Result<()> {
    // It fails unless an earlier install is loaded.
    let _ = stop();
    run("launchctl", &["bootstrap", &domain(), &path.to_string_lossy()])
}

pub fn stop() -> Result<()> {
    run("launchctl", &["bootout", &format!("{}/{LABEL}", domain())])
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}
