//! Finding the window that Ollama runs a model with. It drops what does not fit, and still answers with status 200.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::{Digest, digest};
use recap_core::formats::model::count;
use recap_core::formats::request::Document;
use recap_core::formats::wire::{Api, Ollama, WireFormat};
use recap_core::json::{self, list, string};
use serde_json::{Value, json};
use url::Url;

use super::call::{Call, ProbeError};

const MAX_ENTRIES: usize = 1024;
/// A smaller request fits any window, so nothing is asked about it.
const MIN_BYTES: usize = 1024;
/// How long a server gets to list its models, if nothing yet suggests that it is Ollama, and if something does.
const LIST_TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const USUAL_PORT: u16 = 11434;
/// A server that was too slow to answer is soon asked again.
const SLOW_FOR: Duration = Duration::from_secs(20);
/// This is Ollama's own limit. The request would have had to wait for its model anyway.
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// How long it is remembered that a server is not Ollama, or that a model does not run on it.
const UNKNOWN_FOR: Duration = Duration::from_secs(300);
/// The window of the versions whose list of models does not state one.
const OLD_WINDOW: usize = 2048;

/// An Ollama server, and the window that it has for a request.
#[derive(Clone)]
pub struct Served {
    /// The address of its own chat API.
    pub chat_url: Url,
    pub window: usize,
}

#[derive(Clone, Copy)]
enum Known {
    Window(usize),
    NoneUntil(Instant),
}

pub struct OllamaWindows(Mutex<LruCache<Digest, Known>>);

impl Default for OllamaWindows {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_ENTRIES)))
    }
}

impl OllamaWindows {
    /// Returns `None` unless the request goes to a model that Ollama runs itself.
    pub async fn find(&self, call: &Call, api: Api, document: &Document<'_>) -> Option<Served> {
        let root = root_of(call.url.path(), api).filter(|_| document.text.len() >= MIN_BYTES && !call.is_hosted())?;
        let url = |route: &str| {
            let mut url = call.url.clone();
            url.set_path(&format!("{root}{route}"));
            url
        };
        let (model, options) = (document.fields.text("model"), document.fields.get("options"));
        let options = json::parse(options.json()).ok().filter(|_| *api == Ollama).unwrap_or_else(|| json!({}));
        let key =
            digest([call.url.as_str().as_bytes(), &call.owner(), model.as_bytes(), options.to_string().as_bytes()]);
        let known = self.0.lock().get(&key).copied();
        let last_window = match known {
            Some(Known::NoneUntil(until)) if Instant::now() < until => return None,
            Some(Known::Window(window)) => Some(window),
            _ => None,
        };

        let is_likely = last_window.is_some() || *api == Ollama || call.url.port() == Some(USUAL_PORT);
        let running = || call.ask(url("/api/ps"), None, LIST_TIMEOUTS[usize::from(is_likely)]);
        let window = match running().await {
            Err(_) if last_window.is_some() => last_window,
            // A server that is down now may turn out to be Ollama.
            Err(ProbeError::Down) => return None,
            Err(ProbeError::Slow) => {
                self.0.lock().insert(key, Known::NoneUntil(Instant::now() + SLOW_FOR));
                return None;
            }
            Ok(listed) if listed["models"].is_array() => match window_in(&listed, &model) {
                Some(window) if last_window == Some(window) => last_window,
                // Only a loaded model has a window, and another client may have loaded it with other options.
                _ => {
                    let load = json!({ "model": model, "options": options, "stream": false });
                    let _ = call.ask(url("/api/generate"), Some(load), LOAD_TIMEOUT).await;
                    let listed = running().await.unwrap_or(listed);
                    let asked = count(&options["num_ctx"]).filter(|&tokens| tokens > 0);
                    let window = window_in(&listed, &model).or(asked).or(last_window);
                    // The model may yet be pulled, unless it is one of those that Ollama's cloud runs.
                    if window.is_none() && !model.ends_with("cloud") {
                        return None;
                    }
                    window
                }
            },
            Ok(_) => None,
        };
        if let Some(window) = window.filter(|&window| Some(window) != last_window) {
            let model = recap_core::text::printable_line(&model, 100);
            tracing::info!("Ollama runs {model} with a window of {} tokens", recap_core::text::thousands(window));
        }
        self.0.lock().insert(key, window.map_or(Known::NoneUntil(Instant::now() + UNKNOWN_FOR), Known::Window));
        Some(Served { chat_url: url(Ollama.spec().route), window: window? })
    }
}

/// Returns the path under which Ollama's own routes would be, if it serves `api` at `path`.
fn root_of(path: &str, api: Api) -> Option<&str> {
    let base = path.trim_end_matches('/').strip_suffix(api.spec().route)?;
    if *api == Ollama { Some(base) } else { base.strip_suffix("/v1") }
}

fn window_in(listed: &Value, model: &str) -> Option<usize> {
    let plain = |name: &str| {
        let name = name.to_lowercase();
        name.trim_start_matches("registry.ollama.ai/")
            .trim_start_matches("library/")
            .trim_end_matches(":latest")
            .to_owned()
    };
    let is_wanted = |entry: &&Value| ["name", "model"].iter().any(|field| plain(string(&entry[field])) == plain(model));
    let entry = list(&listed["models"]).find(is_wanted)?;
    Some(count(&entry["context_length"]).filter(|&tokens| tokens > 0).unwrap_or(OLD_WINDOW))
}

/// Returns a request for Ollama's own API that is refused, and not cut, if recap's estimate was too low.
pub fn without_truncation(request: &str) -> String {
    format!(r#"{{"truncate":false,{}"#, &request[1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_under_any_spelling_of_its_name() {
        let listed = json!({ "models": [{ "name": "qwen3:8b", "context_length": 8192 }, { "name": "Tiny:latest" }] });
        let cases =
            [("qwen3:8b", Some(8192)), ("library/qwen3:8b", Some(8192)), ("tiny", Some(OLD_WINDOW)), ("qwen3", None)];
        for (model, window) in cases {
            assert_eq!(window_in(&listed, model), window, "{model}");
        }
    }
}
