//! A provider that does what its settings say: `"spin"`, `"say some text"` and so on.

use std::hint::black_box;

use exports::recap::compaction::compaction_provider::{Guest, ProviderError, ProviderInfo, Request};
use recap::compaction::{host, llm};

wit_bindgen::generate!({ path: "../../../wit", world: "llm-provider" });

/// Tests overwrite the digits in the compiled file, to get another build without compiling.
static BUILD: &str = "build-0000";

struct Actor;

impl Guest for Actor {
    fn info() -> ProviderInfo {
        while black_box(BUILD).ends_with("spin") {}
        ProviderInfo { label: "Acts as told".into(), version: black_box(BUILD).into() }
    }

    fn summarize(request: Request) -> Result<String, ProviderError> {
        let script = request.settings.trim_matches('"');
        let (act, argument) = script.split_once(' ').unwrap_or((script, ""));
        let texts = || request.messages.iter().map(|message| message.text.as_str());
        Ok(match act {
            "say" => argument.replace("\\n", "\n"),
            "fail" => return Err(ProviderError::Other("out of ideas \x1b[31m".into())),
            "panic" => lose_the_plot(),
            "exit" => std::process::exit(1),
            "spin" => loop {
                black_box(());
            },
            "sleep" => {
                std::thread::sleep(std::time::Duration::from_secs(3600));
                "slept".into()
            }
            "recurse" => recurse(0).to_string(),
            "allocate" => loop {
                std::mem::forget(black_box(vec![1_u8; 1 << 20]));
            },
            "flood" => {
                for _ in 0..20_000 {
                    println!("\x1b[2J{}", "flood ".repeat(200));
                    host::log(host::Level::Info, "");
                }
                "flooded".into()
            }
            "bytes" => "x".repeat(argument.parse().unwrap()),
            "lines" => {
                (0..argument.parse().unwrap()).map(|number: u32| format!("line {number} of the provider\n")).collect()
            }
            "twice" => texts().chain(texts()).collect::<Vec<_>>().join("\n"),
            "read" => {
                std::fs::read_to_string(argument).map_err(|error| ProviderError::Other(format!("no file: {error}")))?
            }
            "env" => std::env::var(argument).map_err(|error| ProviderError::Other(format!("no variable: {error}")))?,
            "connect" => connect(argument.parse().unwrap())
                .map_err(|error| ProviderError::Other(format!("no socket: {error}")))?,
            "ask" => (0..argument.parse().unwrap()).try_fold(String::new(), |_, _: u32| ask())?,
            "nag" => loop {
                let _ = ask();
            },
            "markers" => markers(&request),
            "show" => {
                host::log(host::Level::Info, &format!("{request:?}"));
                format!("shown in {} tokens", host::estimate_tokens("one two three"))
            }
            "parts" => format!(
                "{} {}/{}",
                request.previous_summary.unwrap_or_default(),
                request.part.number,
                request.part.total
            ),
            _ => format!("summary by {}", black_box(BUILD)),
        })
    }
}

#[inline(never)]
fn lose_the_plot() -> String {
    black_box(None::<String>).expect("the plot was lost")
}

fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(recurse(black_box(depth + 1))) + 1 }
}

fn ask() -> Result<String, ProviderError> {
    let prompt = llm::Prompt { system: "Be brief.".into(), user: "A question from the guest".into(), max_tokens: 100 };
    llm::complete(&prompt).map_err(|error| ProviderError::Other(format!("{error:?}")))
}

fn connect(port: u16) -> Result<String, wasip2::sockets::network::ErrorCode> {
    use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
    let socket = wasip2::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    socket.start_connect(&wasip2::sockets::instance_network::instance_network(), address)?;
    socket.subscribe().block();
    socket.finish_connect().map(|_| "connected".into())
}

/// The first line of the previous summary, then each word such as `@12` that the messages hold.
fn markers(request: &Request) -> String {
    let before = request.previous_summary.as_deref().and_then(|summary| summary.lines().next()).unwrap_or("seen:");
    let words = request.messages.iter().flat_map(|message| message.text.split_whitespace());
    [before].into_iter().chain(words.filter(|word| word.starts_with('@'))).collect::<Vec<_>>().join(" ")
}

export!(Actor);
