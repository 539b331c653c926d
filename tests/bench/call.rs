//! A whole compaction through the library, against one call of the same component on wasmtime with no limits.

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

const ROUNDS: usize = 20;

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

    let mut options = recap::CompactOptions::default();
    options.dry_run = true;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (name, count) in [("one message", 1), ("800 kB of messages", 800)] {
        let texts = vec![filler(220); count];
        let request = request(&texts);
        let home = Home::with(&texts.iter().map(user).collect::<Vec<_>>());
        let recap = recap::Recap::new(home.actor("").source()).unwrap();
        let compact = |_| {
            let started = Instant::now();
            assert!(runtime.block_on(recap.compact(home.path(SESSION), &options)).unwrap().fallback.is_none());
            started.elapsed().as_secs_f64()
        };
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
            ours.extend((0..ROUNDS).map(compact));
        }
        let (bare, ours) = (median(bare), median(ours));
        let cells = [
            format!("`Recap::compact` as a dry run, {name}"),
            time(ours),
            format!("the call alone on bare wasmtime {}", time(bare)),
            String::new(),
        ];
        row(cells.each_ref().map(String::as_str));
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
