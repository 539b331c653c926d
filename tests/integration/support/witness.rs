//! What a provider is told, as the witness guest reports it.

use super::*;

pub struct Witnessed(Vec<String>);

impl Home {
    /// Has the witness summarize `file` in a dry run.
    pub fn witness(&self, file: &str) -> Witnessed {
        self.install("witness", guest("witness"));
        Witnessed::from(self.run(&["compact", file, "--dry-run", "--provider", "witness"]))
    }
}

impl From<Finished> for Witnessed {
    fn from(run: Finished) -> Self {
        let said = run.ok().stderr;
        Self(said.lines().filter_map(|line| line.strip_prefix("warning: [witness] ")).map(String::from).collect())
    }
}

impl Witnessed {
    /// The lines of one kind, such as `tail`, without that word.
    pub fn all(&self, kind: &str) -> Vec<&str> {
        self.0.iter().filter_map(|line| line.strip_prefix(kind)?.strip_prefix('|')).collect()
    }

    /// `role|origin|speaker|text` for each message that has `id`, or for all.
    pub fn messages(&self, id: Option<&str>) -> Vec<&str> {
        let lines =
            self.all("message").into_iter().filter(|line| id.is_none_or(|id| line.split('|').next() == Some(id)));
        lines.map(|line| line.splitn(3, '|').last().unwrap()).collect()
    }
}
