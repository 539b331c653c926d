//! Converts the WIT's values to the naming conventions of a script's language.

use heck::{ToKebabCase, ToLowerCamelCase};
use serde_json::Value;

use crate::ScriptLanguage;
use crate::bindings::provider::{IdentifierPolicy, Request};

/// The fields whose value is one of an enum's cases.
const ENUMS: [&str; 5] = ["role", "trigger", "origin", "class", "identifier_policy"];

pub fn of(value: &impl serde::Serialize, language: ScriptLanguage) -> Value {
    recase(serde_json::json!(value), language)
}

/// Converts a request. `IdentifierPolicy::Custom`, the only variant with a payload, becomes two plain fields.
pub fn request(request: Request, language: ScriptLanguage) -> Value {
    let mut json = serde_json::json!(request);
    json["identifier_instructions"] = Value::Null;
    if let IdentifierPolicy::Custom(instructions) = request.identifier_policy {
        (json["identifier_policy"], json["identifier_instructions"]) = ("custom".into(), instructions.into());
    }
    recase(json, language)
}

fn recase(value: Value, language: ScriptLanguage) -> Value {
    let field = |(name, value): (String, Value)| {
        let value = match value {
            Value::String(case) if ENUMS.contains(&name.as_str()) => case.to_kebab_case().into(),
            other => recase(other, language),
        };
        match language {
            ScriptLanguage::JavaScript => (!value.is_null()).then(|| (name.to_lower_camel_case(), value)),
            ScriptLanguage::Python if name == "class" => Some(("class_".into(), value)),
            ScriptLanguage::Python => Some((name, value)),
        }
    };
    match value {
        Value::Array(items) => items.into_iter().map(|item| recase(item, language)).collect(),
        Value::Object(fields) => Value::Object(fields.into_iter().filter_map(field).collect()),
        other => other,
    }
}
