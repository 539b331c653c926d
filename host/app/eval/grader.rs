//! A model that writes probes, answers them from a summary alone, and grades the answers.
//!
//! Each step is a request of its own, so the writer sees no summary, and the grader does not learn whose it was.

use recap_core::conversation::Message;
use recap_core::conversation::tokens::estimate_tokens;
use recap_core::text::{printable_line, tagged};
use recap_core::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::cases::{Case, attributed};
use super::probes::{Plain, Probe};
use crate::config::Scope;
use crate::engine::llm::Chain;
use crate::engine::summarizer::material::{self, Block};

const QUESTIONS: &str = include_str!("prompts/questions.md");
const ANSWERS: &str = include_str!("prompts/answers.md");
const GRADES: &str = include_str!("prompts/grades.md");
/// The number of probes that the prompt asks for.
const PROBES: usize = 12;
/// The usual size of a probe with its evidence, and of a question or an answer.
const PROBE_TOKENS: usize = 130;
const SENTENCE_TOKENS: usize = 40;
const REPLY_TOKENS: usize = 8192;
/// A call with its results is trimmed to about this many tokens.
const STEP_TOKENS: usize = 300;

/// The estimated cost of the requests that are about to go to a model.
#[derive(Default)]
pub struct Cost {
    pub requests: usize,
    pub input_tokens: usize,
    pub output_tokens: usize,
}

impl Cost {
    pub fn add_questions(&mut self, case: &Case) {
        self.requests += 1;
        self.input_tokens += estimate_tokens(QUESTIONS) + material::tokens(&conversation(case.span(), &case.scope));
        self.output_tokens += PROBES * PROBE_TOKENS;
    }

    /// Adds the cost of grading one summary. A case with no probes yet is assumed to get the usual number.
    pub fn add_reading(&mut self, case: &Case, max_chars: usize) {
        let sentences = if case.probes.is_empty() { PROBES } else { case.probes.len() } * SENTENCE_TOKENS;
        self.requests += 2;
        self.input_tokens += estimate_tokens(ANSWERS) + estimate_tokens(GRADES) + max_chars / 3 + 4 * sentences;
        self.output_tokens += sentences + sentences / 10;
    }
}

pub struct Grader<'a>(pub Chain<'a>);

fn conversation(span: &[Message], scope: &Scope) -> Vec<Block> {
    material::conversation(&attributed(span, scope), STEP_TOKENS)
}

impl Grader<'_> {
    /// How many of the first messages of `stretch` the model can read at once.
    pub async fn readable(&self, stretch: &[Message], scope: &Scope) -> Result<usize> {
        let max_tokens = self.0.model().await?.window() / 2;
        let shapes: Vec<_> = stretch.iter().map(Message::pairing).collect();
        let fits = |&end: &usize| material::tokens(&conversation(&stretch[..end], scope)) <= max_tokens;
        let end = Vec::from_iter(1..=stretch.len()).partition_point(fits);
        Ok(recap_core::compaction::cut::back_to_legal(&shapes.iter().collect::<Vec<_>>(), end))
    }

    pub async fn write_probes(&self, case: &Case) -> Result<Vec<Probe>> {
        let material = material::present(&conversation(case.span(), &case.scope));
        let mut probes: Vec<Probe> = self.ask_for_list(QUESTIONS, &material, |probes| !probes.is_empty()).await?;
        // A phrase that the model made up is dropped, because no summary could hold it.
        let said = Plain::of(&material);
        for probe in &mut probes {
            probe.evidence.iter_mut().for_each(|group| group.retain(|phrase| said.has(phrase)));
            probe.evidence.retain(|group| !group.is_empty());
        }
        Ok(probes)
    }

    /// For each probe, the answer that `summary` allows and its grade.
    pub async fn read(&self, summary: &str, probes: &[Probe]) -> Result<Vec<(String, f64)>> {
        let questions: Vec<_> = probes.iter().map(|probe| &probe.question).collect();
        let test =
            format!("{}\n\n{}", tagged("summary", summary), tagged("questions", &format!("{:#}", json!(questions))));
        let answers: Vec<String> = self.ask_for_list(ANSWERS, &test, |answers| answers.len() == probes.len()).await?;
        let item = |(probe, given): (&Probe, &String)| json!({ "question": probe.question, "right": probe.answer, "given": given });
        let items = tagged("items", &format!("{:#}", json!(probes.iter().zip(&answers).map(item).collect::<Vec<_>>())));
        let are_grades =
            |grades: &[f64]| grades.len() == probes.len() && grades.iter().all(|it| (0.0..=1.0).contains(it));
        let grades = self.ask_for_list(GRADES, &items, are_grades).await?;
        Ok(answers.into_iter().zip(grades).collect())
    }

    /// Asks for a JSON list, and asks a second time if the answer is not a list that passes `is_whole`.
    async fn ask_for_list<T: DeserializeOwned>(
        &self,
        task: &str,
        material: &str,
        is_whole: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let mut answer = String::new();
        for _ in 0..2 {
            answer = self.0.complete(task, material, REPLY_TOKENS).await?;
            // Models often put a code fence around the list.
            let list = answer.find('[').zip(answer.rfind(']')).and_then(|(start, end)| answer.get(start..=end));
            if let Some(list) =
                list.and_then(|list| serde_json::from_str::<Vec<T>>(list).ok()).filter(|list| is_whole(list))
            {
                return Ok(list);
            }
        }
        let (model, answer) = (&self.0.model().await?.name(), printable_line(&answer, 200));
        Err(Error::new(
            ErrorKind::Model,
            format!("{model} did not answer with the list that was asked for ({answer}). Pass a stronger --model"),
        ))
    }
}
