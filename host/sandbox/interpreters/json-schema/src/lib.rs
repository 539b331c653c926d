//! Holds settings to a plugin's schema. A schema can be written to take for ever, so this runs in the sandbox.

use boon::{Compiler, ErrorKind, Schemas, ValidationError};

wit_bindgen::generate!({ path: "../../bundled", world: "validator" });

const LOCATION: &str = "manifest:///settings";

struct Validator;

impl Guest for Validator {
    fn validate(schema: String, instance: String) -> Result<Vec<(String, String)>, String> {
        let parse = |text| serde_json::from_str(text).map_err(|error| error.to_string());
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.add_resource(LOCATION, parse(&schema)?).map_err(|error| format!("{error:#}"))?;
        let compiled = compiler.compile(LOCATION, &mut schemas).map_err(|error| format!("{error:#}"))?;
        let mut complaints = Vec::new();
        if let Err(error) = schemas.validate(&parse(&instance)?, compiled) {
            collect(&error, &mut complaints);
        }
        Ok(complaints)
    }
}

export!(Validator);

fn collect(error: &ValidationError, complaints: &mut Vec<(String, String)>) {
    let complaint = match &error.kind {
        // Their own wording repeats the value, which may be a key.
        ErrorKind::Pattern { want, .. } => format!("must match the pattern {want}"),
        ErrorKind::Format { want, .. } => format!("must have the format {want}"),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => "fits none of the forms that the schema allows".into(),
        kind if error.causes.is_empty() => kind.to_string(),
        _ => return error.causes.iter().for_each(|cause| collect(cause, complaints)),
    };
    complaints.push((error.instance_location.to_string(), complaint));
}
