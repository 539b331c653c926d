//! Validates a plugin's settings against the JSON Schema in its manifest.

use recap_core::FallbackKind;

use super::Failure;
use super::bindings::validator::ValidatorPre;
use super::call::{Call, run};
use super::guest::Guest;

const SHOWN_COMPLAINTS: usize = 5;

/// The validator is a guest like any other, and spends the plugin's own limits.
pub async fn check(call: Call<'_>, schema: String, settings: String) -> Result<(), Failure> {
    static VALIDATOR: tokio::sync::OnceCell<ValidatorPre<Guest>> = tokio::sync::OnceCell::const_new();
    let link = || async {
        ValidatorPre::new(call.link(include_bytes!("bundled/json_schema.wasm")).await?).map_err(Failure::load)
    };
    let validator = VALIDATOR.get_or_try_init(link).await?.clone();
    let validating = run(call, async move |mut store| {
        Ok(Ok(validator.instantiate_async(&mut store).await?.call_validate(&mut store, &schema, &settings).await?))
    });
    let verdict = validating.await.outcome.map_err(|failure| Failure {
        message: format!("its settings could not be checked against its schema: {failure}"),
        ..failure
    })?;
    let complaints =
        verdict.map_err(|cause| Failure::load(format!("the schema of its settings is not valid: {cause}")))?;
    if complaints.is_empty() {
        return Ok(());
    }
    let word = |(pointer, complaint): &(String, String)| {
        format!("recap.plugins.{}.settings{} ({complaint})", call.id, pointer.replace('/', "."))
    };
    let worded: Vec<_> = complaints.iter().take(SHOWN_COMPLAINTS).map(word).collect();
    Err(Failure::new(FallbackKind::Error, format!("its settings do not fit its schema. Correct {}", worded.join(", "))))
}
