//! A call through recap's sandbox, against the same component on wasmtime with no limits.

use std::time::Instant;

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::support::*;
use crate::{median, row, time};
use bare::exports::recap::compaction::compaction_provider::{IdentifierPolicy, Part, Request};
use bare::recap::compaction::types::{Message, Role, Trigger};

mod bare {
    wasmtime::component::bindgen!({ path: "wit", world: "provider" });
}

const ROUNDS: usize = 200;

struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

pub fn beside_bare_wasmtime() {
    let engine = Engine::default();
    let component = Component::new(&engine, guest("actor")).unwrap();
    let mut linker = Linker::new(&engine);
    for (interface, functions) in [("host", ["log", "estimate-tokens"]), ("llm", ["complete", "max-prompt-tokens"])] {
        let mut imports = linker.instance(&format!("recap:compaction/{interface}@1.0.0")).unwrap();
        functions.into_iter().for_each(|name| {
            imports.func_new(name, |_, _, _, _| unreachable!("this run asks nothing of the host")).unwrap()
        });
    }
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
    let linked = bare::ProviderPre::new(linker.instantiate_pre(&component).unwrap()).unwrap();

    let home = Home::new();
    let recap = recap::Recap::new(home.actor("").source()).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (name, count) in [("one message", 1), ("800 kB of messages", 800)] {
        let texts = vec!["x".repeat(1000); count];
        let request = request(&texts);
        let bare_call = |_| {
            let started = Instant::now();
            let mut store = Store::new(&engine, Wasi(WasiCtx::builder().build(), ResourceTable::new()));
            let provider = linked.instantiate(&mut store).unwrap();
            provider.recap_compaction_compaction_provider().call_summarize(&mut store, &request).unwrap().unwrap();
            drop(store);
            started.elapsed().as_secs_f64()
        };
        // In turns, so that both meet the same noise.
        let (mut bare, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..10 {
            bare.extend((0..ROUNDS).map(bare_call));
            ours.extend(runtime.block_on(recap::__time_calls(&recap, "actor", &texts, ROUNDS)).unwrap());
        }
        let (bare, ours) = (median(bare), median(ours.iter().map(|it| it.as_secs_f64())));
        let cells = [
            format!("A provider call, {name}"),
            time(ours),
            format!("bare wasmtime {}", time(bare)),
            format!("{:.2}× the time", ours / bare),
        ];
        row(cells.each_ref().map(String::as_str), "2×", ours <= 2.0 * bare);
    }
}

fn request(texts: &[String]) -> Request {
    let message = |text: &String| Message {
        role: Role::User,
        text: text.clone(),
        thinking: String::new(),
        tool_calls: Vec::new(),
        tool_result: None,
        images: Vec::new(),
    };
    Request {
        messages: texts.iter().map(message).collect(),
        previous_summary: None,
        instructions: String::new(),
        identifier_policy: IdentifierPolicy::Strict,
        focus: None,
        trigger: Trigger::Manual,
        max_chars: 8000,
        part: Part { number: 1, total: 1 },
        settings: "{}".into(),
    }
}
