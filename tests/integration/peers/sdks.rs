//! The makers' own types accept what recap returns.

use std::process::Command;

use crate::codecs::{FORMATS, Writer};
use crate::support::*;

/// Type-checks each array against its format's SDK. Returns what the compiler said, if it refuses one.
pub fn check(arrays: &[(String, Value)]) -> Result<(), String> {
    let home = Home::new();
    std::os::unix::fs::symlink(format!("{}/sdks/node_modules", from_runner("RECAP_PEERS")), home.path("node_modules"))
        .unwrap();
    let mut source = String::from(
        "import type { ChatCompletionMessageParam as chat } from 'openai/resources/chat/completions';
         import type { ResponseInputItem as responses } from 'openai/resources/responses/responses';
         import type { BetaMessageParam as anthropic } from '@anthropic-ai/sdk/resources/beta/messages';
         import type { ModelMessage as vercel } from 'ai';\n",
    );
    for (number, (format, array)) in arrays.iter().enumerate() {
        source += &format!("export const array{number}: {format}[] = {array};\n");
    }
    let mut tsc = Command::new("tsc");
    tsc.args(["--noEmit", "--strict", "--skipLibCheck", "--target", "es2023", "--module", "preserve"]);
    let run = tsc.arg(home.write("arrays.ts", source)).current_dir(home.path("")).finish();
    if run.code == Some(0) { Ok(()) } else { Err(run.stdout) }
}

#[test]
#[ignore = "needs the SDKs: tests/run --all"]
fn each_sdk_accepts_the_compacted_arrays_and_no_other_format() {
    let home = Home::new();
    let server = Server::start(&home, &[]);
    let mut arrays = Vec::new();
    for format in FORMATS {
        for seed in 0..5 {
            let mut writer = Writer::new(format, seed, true);
            let messages: Vec<_> = (0..8).flat_map(|_| writer.turns()).collect();
            let (_, mut answer) = server.post("/v1/compact", &json!({ "messages": messages, "keepRecentTokens": 500 }));
            assert_eq!((text(&answer["format"]), &answer["compacted"]), (format, &json!(true)));
            arrays.push((format.into(), answer["messages"].take()));
        }
    }
    assert_eq!(check(&arrays), Ok(()));
    let mislabelled: Vec<_> = arrays.iter().map(|(_, array)| ("vercel".into(), array.clone())).collect();
    assert_has(&check(&mislabelled).unwrap_err(), &["is not assignable"]);
}
