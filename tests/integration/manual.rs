//! The README and the guides, followed as a reader would follow them.
//!
//! A `console` block is run, and must print what it shows, where `...` stands for any text. A block with a file's
//! name after its language is saved as that file. The commands of a `sh` block need an agent, a key or a build,
//! and have tests of their own, so here recap only has to know their words and flags.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use crate::support::*;

/// These never end, so each is stopped after the line that has its words.
const WATCHING: [(&str, &str); 4] = [
    ("--proxy", "forwards to"),
    ("recap serve", "listening"),
    ("plugin dev pause.js", "(as recorded)"),
    ("recap plugin dev", "(plain dialogue)"),
];
static HANDLE: LazyLock<Regex> = LazyLock::new(|| Regex::new("recap:[0-9a-f]{32}").unwrap());

fn pages() -> Vec<String> {
    [pages_under("docs"), vec!["README.md".into()]].concat()
}

/// The Markdown files in a folder and in its subfolders, by their paths from the repository's root.
fn pages_under(folder: &str) -> Vec<String> {
    let mut pages = Vec::new();
    for entry in std::fs::read_dir(repo(folder)).unwrap() {
        let path = format!("{folder}/{}", entry.unwrap().file_name().to_str().unwrap());
        if repo(&path).is_dir() {
            pages.extend(pages_under(&path));
        } else if repo(&path).extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

fn read(page: &str) -> String {
    std::fs::read_to_string(repo(page)).unwrap()
}

/// What follows each opening fence, and the block's text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let (markdown, mut blocks) = (read(page), Vec::new());
    let mut events = Parser::new(&markdown);
    while let Some(event) = events.next() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event {
            let texts =
                events.by_ref().map_while(|event| if let Event::Text(text) = event { Some(text) } else { None });
            blocks.push((info.to_string(), texts.map(|text| text.to_string()).collect()));
        }
    }
    blocks
}

/// Without what differs from run to run: times, ids, ports, the widths of columns, and the size of a summary, which
/// names its transcript's path.
fn steady(text: &str) -> String {
    static CHANGING: LazyLock<Regex> = LazyLock::new(|| {
        let times = r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+Z?|[\d.]+ m?s\b";
        Regex::new(&format!(r"{times}|\b[0-9a-f]{{8,64}}\b|127\.0\.0\.1:\d+|→ \d{{3}} \(8\d% less\)")).unwrap()
    });
    let steady = CHANGING.replace_all(text, "#");
    steady.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn shows(shown: &str, printed: &str) -> bool {
    let pattern = regex::escape(&steady(shown)).replace("\\.\\.\\.\n", "(?s:.*)").replace(r"\.\.\.", ".*");
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&steady(printed))
}

struct Reader {
    home: Home,
    /// The newest that was printed, which takes the place of the manual's in a command.
    handle: String,
    faults: Vec<String>,
}

impl Reader {
    fn new() -> Self {
        let home = Home::new();
        succeed(Command::new("cp").arg("-RL").arg(repo("examples")).arg(home.path("")));
        std::fs::create_dir(home.path("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_recap"), home.path("bin/recap")).unwrap();
        Self { home, handle: String::new(), faults: Vec::new() }
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(self.home.path("")).stdin(Stdio::null());
        shell.env_clear().env("HOME", self.home.path("")).env("XDG_CACHE_HOME", scratch("cache"));
        shell.env("PATH", format!("{}:/usr/bin:/bin", self.home.path("bin").display()));
        shell
    }

    fn as_shown(&self, printed: &str) -> String {
        let home = self.home.path("").canonicalize().unwrap();
        printed
            .replace(home.to_str().unwrap(), "/home/you")
            .replace(env!("CARGO_BIN_EXE_recap"), "/home/you/.local/bin/recap")
    }

    fn run(&mut self, page: &str, line: &str, shown: &str) {
        let line = HANDLE.replace(line, &self.handle).replace("recap serve", "recap serve --listen 127.0.0.1:0");
        let printed = if let Some((_, last_words)) = WATCHING.iter().find(|(command, _)| line.contains(command)) {
            let mut running = Running::start(&mut self.shell(&format!("exec {line}")));
            running.wait_for(&[last_words]);
            wait_until("its line ends", || running.said().ends_with('\n'));
            running.said()
        } else {
            let ended = self.shell(&line).finish();
            assert_eq!(ended.code == Some(0), !shown.contains("error:"), "{page}: {line}\n{}", ended.stdout);
            ended.stdout
        };
        let printed = self.as_shown(&printed);
        if !shows(shown, &printed) {
            self.faults.push(format!("{page}: `{line}` printed:\n{printed}\nThe page shows:\n{shown}"));
        }
        if let Some(handle) = HANDLE.find(&printed) {
            self.handle = handle.as_str().into();
        }
    }
}

#[test]
fn each_page_prints_what_it_shows() {
    let mut faults = Vec::new();
    for page in pages() {
        let mut reader = Reader::new();
        for (info, text) in blocks(&page) {
            match info.split_once(' ') {
                Some((_, file)) => _ = reader.home.write(file.trim_start_matches("~/"), text),
                None if info == "console" => {
                    for step in format!("\n{text}").split("\n$ ").skip(1) {
                        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
                        reader.run(&page, line, shown);
                    }
                }
                None => {}
            }
        }
        faults.extend(reader.faults);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn each_guide_shows_a_command_and_its_output_early() {
    let not_guides = ["README.md", "docs/README.md", "docs/development.md", "docs/reference/figures.md"];
    for page in pages().into_iter().filter(|page| !not_guides.contains(&page.as_str())) {
        assert!(blocks(&page).iter().take(3).any(|(info, _)| info == "console"), "{page}");
    }
}

#[test]
fn recap_knows_the_commands_that_are_not_run() {
    let (home, mut checked) = (Home::new(), 0);
    for page in pages() {
        let listed = blocks(&page).into_iter().filter(|(info, _)| info == "sh").map(|(_, text)| text + "\n");
        for line in listed.collect::<String>().lines().filter_map(|line| line.strip_prefix("recap ")) {
            let words = line.split_whitespace().take_while(|word| !["#", "--", "<", "|"].contains(word));
            let help = home.run(&Vec::from_iter(words.chain(["--help"])));
            assert_eq!(help.code, Some(0), "{page}: recap {line}\n{}", help.stderr);
            checked += 1;
        }
    }
    assert!(checked > 10);
}

#[test]
fn links_lead_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages() {
        for event in Parser::new(&read(&page)) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            if link.contains("://") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let path = if file.is_empty() { repo(&page) } else { repo(&page).parent().unwrap().join(file) };
            assert!(path.exists(), "{page}: {link}");
            if !heading.is_empty() {
                let target = std::fs::read_to_string(path).unwrap();
                assert!(target.lines().any(|line| line.starts_with('#') && anchor(line) == heading), "{page}: {link}");
            }
        }
    }
}
