//! Warnings about a transcript's lines. Line numbers are computed only when there is something to report.

use std::fmt::Display;

use super::source::Source;

const MAX_WARNINGS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    /// The line that starts at this offset.
    At(u64),
    /// A line number in the file that the transcript was imported from.
    Numbered(u32),
}

#[derive(Clone)]
enum Problem {
    Message(String),
    RepeatsIdOf(Line),
}

/// A list of warnings that keeps the first few, and counts the rest.
#[derive(Default, Clone)]
pub struct Warnings {
    first: Vec<(Line, Problem)>,
    more: usize,
}

impl Warnings {
    pub fn add(&mut self, line: Line, problem: impl Display) {
        self.insert(line, || Problem::Message(problem.to_string()));
    }

    pub fn add_repeated_id(&mut self, line: Line, earlier: Line) {
        self.insert(line, || Problem::RepeatsIdOf(earlier));
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.more += other.more;
        for (line, problem) in other.first {
            self.insert(line, || problem);
        }
    }

    fn insert(&mut self, line: Line, problem: impl FnOnce() -> Problem) {
        let place = self.first.partition_point(|(known, _)| *known <= line);
        self.more += usize::from(self.first.len() == MAX_WARNINGS);
        if place < MAX_WARNINGS {
            self.first.insert(place, (line, problem()));
            self.first.truncate(MAX_WARNINGS);
        }
    }

    pub fn list(&self, source: &Source) -> std::io::Result<Vec<String>> {
        let mut offsets = Vec::new();
        for (line, problem) in &self.first {
            let earlier = if let Problem::RepeatsIdOf(earlier) = problem { earlier } else { line };
            for line in [line, earlier] {
                if let Line::At(offset) = line {
                    offsets.push(*offset);
                }
            }
        }
        let numbers = source.line_numbers(offsets)?;
        let number = |line: &Line| match line {
            Line::At(offset) => numbers[offset],
            Line::Numbered(number) => *number as usize,
        };
        let listed = self.first.iter().map(|(line, problem)| match problem {
            Problem::Message(problem) => format!("line {}: {problem}", number(line)),
            Problem::RepeatsIdOf(earlier) => {
                format!("line {}: repeats the id of line {}, and takes its place", number(line), number(earlier))
            }
        });
        Ok(listed.chain((self.more > 0).then(|| format!("{} more lines are damaged", self.more))).collect())
    }
}
