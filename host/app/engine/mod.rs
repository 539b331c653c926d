//! Compacting: the pipeline, the built-in summarizer, the models that it calls, and live sessions.

pub mod llm;
pub mod pipeline;
pub mod session;
pub mod summarizer;
