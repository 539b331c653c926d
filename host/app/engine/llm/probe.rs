//! Asking a server what it is, and how large a model's window is.

use std::time::Duration;

use recap_core::formats::model::count;
use recap_core::formats::wire::{Ollama, without_version};
use recap_core::json::{list, string};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::transport::read_capped;

const TIMEOUT: Duration = Duration::from_secs(3);
/// OpenRouter's list of models is the largest answer, at a few megabytes.
const MAX_BYTES: usize = 16 << 20;

pub enum Served {
    /// The window that the server will run with.
    InUse(usize),
    /// The largest window that the model supports.
    Trained(usize),
}

/// Probes the server. Fails only if it did not answer.
///
/// An Ollama behind one of its compatible endpoints is switched to its native API, because the others silently drop
/// what does not fit.
pub async fn inspect(endpoint: &mut Endpoint, wants_window: bool) -> reqwest::Result<Option<Served>> {
    let root = without_version(&endpoint.base_url).to_owned();
    if *endpoint.api != Ollama {
        let version = ask(endpoint, endpoint.http.get(format!("{root}/api/version"))).await?;
        // Other programs have `/api/version` too, but only Ollama also has `/api/ps`.
        if version["version"].is_string()
            && ask(endpoint, endpoint.http.get(format!("{root}/api/ps"))).await?["models"].is_array()
        {
            endpoint.api = &Ollama;
        }
    }
    if !wants_window {
        return Ok(None);
    }
    if *endpoint.api == Ollama {
        let request = endpoint.http.post(format!("{root}/api/show")).json(&json!({ "model": endpoint.model_id }));
        return Ok(ollama_window(&ask(endpoint, request).await?));
    }
    let llama_server = ask(endpoint, endpoint.http.get(format!("{root}/props"))).await?;
    if let Some(tokens) = positive(&llama_server["default_generation_settings"]["n_ctx"]) {
        return Ok(Some(Served::InUse(tokens)));
    }
    let models = ask(endpoint, endpoint.http.get(format!("{}/models", endpoint.base_url))).await?;
    let model = list(&models["data"]).find(|model| model["id"] == *endpoint.model_id);
    // These are the fields of vLLM, OpenRouter and Groq, in that order.
    let fields = ["max_model_len", "context_length", "context_window"];
    Ok(model.and_then(|model| fields.iter().find_map(|field| positive(&model[field]))).map(Served::InUse))
}

fn ollama_window(shown: &Value) -> Option<Served> {
    let set = string(&shown["parameters"]).lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let trained =
        &shown["model_info"][format!("{}.context_length", string(&shown["model_info"]["general.architecture"]))];
    set.map(Served::InUse).or(positive(trained).map(Served::Trained))
}

fn positive(value: &Value) -> Option<usize> {
    count(value).filter(|&tokens| tokens > 0)
}

async fn ask(endpoint: &Endpoint, request: RequestBuilder) -> reqwest::Result<Value> {
    let response = request.headers(endpoint.headers.clone()).timeout(TIMEOUT).send().await?;
    if !response.status().is_success() {
        return Ok(Value::Null);
    }
    Ok(serde_json::from_str(&read_capped(response, MAX_BYTES).await).unwrap_or_default())
}
