//! The declarations that script authors' editors read, held to the WIT that they restate.

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use regex::Regex;
use wit_parser::{Resolve, Type, TypeDefKind};

use crate::support::*;

/// For these a script has its manifest, `console`, exceptions and named arguments.
const NOT_IN_SCRIPTS: [&str; 6] = ["provider-info", "level", "log", "provider-error", "options", "summarize-error"];
/// Scripts export the functions of these, so there is nothing to declare.
const EXPORTED: [&str; 4] = ["compaction-provider", "hooks", "manifest", "planner"];

fn declarations(file: &str) -> String {
    std::fs::read_to_string(repo("host/app/plugins/authoring/templates/script").join(file)).unwrap()
}

/// The names in the WIT that `typescript` or `python` lacks.
fn missing(typescript: &str, python: &str) -> Vec<String> {
    let mut wit = Resolve::new();
    for package in ["", "context", "state", "batch", "manifest", "planner", "providers"] {
        wit.push_dir(repo("wit").join(package)).unwrap();
    }
    let mut missing = Vec::new();
    let mut expect = |text: &str, pattern: String| {
        missing.extend((!Regex::new(&pattern).unwrap().is_match(text)).then_some(pattern));
    };
    for (_, definition) in wit.types.iter() {
        let Some(name) = definition.name.as_deref().filter(|name| !NOT_IN_SCRIPTS.contains(name)) else { continue };
        let cases = match &definition.kind {
            TypeDefKind::Enum(it) => Vec::from_iter(it.cases.iter().map(|case| &case.name)),
            TypeDefKind::Variant(it) => Vec::from_iter(it.cases.iter().map(|case| &case.name)),
            _ => Vec::new(),
        };
        for case in cases {
            [typescript, python].into_iter().for_each(|text| expect(text, format!("\"{case}\"")));
        }
        let TypeDefKind::Record(record) = &definition.kind else { continue };
        // `After` extends `Before`.
        let class = if name == "after" { "(After|Before)".into() } else { name.to_upper_camel_case() };
        for field in &record.fields {
            let is_optional = matches!(field.ty, Type::Id(id) if matches!(wit.types[id].kind, TypeDefKind::Option(_)));
            let (mark, none) = if is_optional { (r"\?", r".* \| None") } else { (r"\??", "") };
            expect(typescript, format!(r"\b{}{mark}: ", field.name.to_lower_camel_case()));
            expect(
                python,
                format!(
                    r"class {class}\b.*\n(    .*\n|\n)*    (def __init__.* )?{}_?: {none}",
                    field.name.to_snake_case()
                ),
            );
        }
    }
    for (_, interface) in wit.interfaces.iter().filter(|(_, it)| !EXPORTED.contains(&it.name.as_deref().unwrap())) {
        for function in interface.functions.keys().filter(|name| !NOT_IN_SCRIPTS.contains(&name.as_str())) {
            expect(typescript, format!(r"\b{}[(<]", function.to_lower_camel_case()));
            expect(python, format!(r"def {}\(", function.to_snake_case()));
        }
    }
    missing
}

#[test]
fn they_have_every_field_case_and_function_of_the_wit() {
    assert_eq!(missing(&declarations("recap.d.ts"), &declarations("recap.pyi")), [""; 0]);
}

#[test]
fn a_name_that_one_lacks_is_found() {
    let (typescript, python) = (declarations("recap.d.ts"), declarations("recap.pyi"));
    for name in ["roomFor", "retracts", "\"delegate\""] {
        assert_eq!(missing(&typescript.replace(name, "other"), &python).len(), 1, "{name}");
    }
    for name in ["room_for", "retracts", "\"delegate\""] {
        assert_eq!(missing(&typescript, &python.replace(name, "other")).len(), 1, "{name}");
    }
}
