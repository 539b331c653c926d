//! What large bodies make a server take.

use crate::files::corpus_messages;
use crate::row;
use crate::support::server::answer;
use crate::support::*;

pub const LARGE: usize = 31_000_000;

/// A body of about so many bytes.
type Shape = fn(usize) -> String;

pub fn run() {
    let shapes: [(&str, &str, Shape); 10] = [
        ("real turns", "summarize", real_turns),
        ("one message", "summarize", one_message),
        ("one message in an array", "compact", one_message),
        ("tiny messages", "summarize", tiny_messages),
        ("tiny messages in an array", "compact", tiny_messages),
        ("distinct names", "summarize", |bytes| {
            messages(bytes, |turn| {
                user(String::from_iter((0..200).map(|place| format!("a_{turn}_{place} ")))).to_string()
            })
        }),
        ("distinct files", "summarize", |bytes| {
            let patch = |turn| String::from_iter((0..500).map(|place| format!("*** Add File: {turn}/{place}.c\n")));
            messages(bytes, |turn| tool("apply_patch", json!({ "input": patch(turn) }), "ok")[0].to_string())
        }),
        ("short lines", "summarize", |bytes| messages(bytes, |_| user("Do a.\n".repeat(1000)).to_string())),
        ("tool calls", "summarize", |bytes| {
            messages(bytes, |turn| tool("read", json!({ "path": format!("src/{turn}.rs") }), "ok")[0].to_string())
        }),
        ("numbers beside the messages", "compact", |bytes| {
            format!(r#"{{"tools":[{}0],"messages":{}}}"#, "0,".repeat(bytes / 2), json!(turns(1..=3)))
        }),
    ];
    for (name, route, shape) in shapes {
        let (mut bytes, mut refused_peak) = (LARGE, None);
        let peak = loop {
            let home = Home::new();
            let server = Server::start(&home, &[]);
            let (status, said) = answer(server.begin(&format!("POST /v1/{route}"), &shape(bytes)));
            let peak = mebibytes(server.running.pid(), "VmHWM");
            if status != 413 {
                assert_eq!(status, 200, "{said}");
                break peak;
            }
            refused_peak.get_or_insert(peak);
            bytes = bytes * 9 / 10;
        };
        let largest = format!("the largest admitted, {:.0} MB: {peak:.0} MiB", bytes as f64 / 1e6);
        let (whole, largest) = match refused_peak {
            Some(refused) => (format!("refused, {refused:.0} MiB"), largest.as_str()),
            None => (format!("{peak:.0} MiB"), ""),
        };
        row([&format!("The server's peak, 31 MB of {name}"), &whole, largest, ""]);
    }
}

/// Many plugins at once, each of which fetches large answers over its HTTP grant.
pub fn over_http() {
    const PLUGINS: usize = 24;
    let (home, service) = (Home::new(), MockService::start(|_| "line \"7\"\n".repeat(7_000_000 / 9)));
    let fetches = format!(
        "await Promise.all([1, 2, 3, 4].map(async () => (await (await fetch('{}')).text()).length))",
        service.url("/")
    );
    home.script("actor.js", format!("export async function summarize() {{ return `Got ${{{fetches}}} bytes.` }}"));
    home.set("recap.plugins.actor.allow.http", json!([{ "url": service.url("/") }]));
    let server = Server::start(&home, &["--max-memory", "512mb"]);
    let request = json!({ "messages": turns(1..=6), "fallback": false });
    let refusals = || {
        let answers = std::iter::repeat_with(|| server.post("/v1/summarize", &request));
        let is_refused = |(status, said): &(u16, Value)| {
            assert!([200, 503].contains(status), "{said}");
            std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(1000..2000)));
            *status == 503
        };
        answers.take_while(is_refused).count()
    };
    let refused: usize = std::thread::scope(|scope| {
        [(); PLUGINS].map(|()| scope.spawn(refusals)).map(|it| it.join().unwrap()).iter().sum()
    });
    let peak = format!("{:.0} MiB of a budget of 512", mebibytes(server.running.pid(), "VmHWM"));
    row([
        &format!("The server's peak, {PLUGINS} plugins that each fetch 7 MB four times"),
        &peak,
        &format!("{refused} times 503"),
        "",
    ]);
}

fn messages(bytes: usize, message: impl Fn(usize) -> String) -> String {
    let mut list = message(0);
    for number in 1.. {
        if list.len() >= bytes {
            break;
        }
        list = list + "," + &message(number);
    }
    format!(r#"{{"messages":[{list}]}}"#)
}

pub fn real_turns(bytes: usize) -> String {
    let real = corpus_messages();
    messages(bytes, |number| real[number % real.len()].clone())
}

fn one_message(bytes: usize) -> String {
    json!({ "messages": [user(filler(bytes * 10 / 45)), { "role": "assistant", "content": "Read." }, user("Thanks.")] })
        .to_string()
}

pub fn tiny_messages(bytes: usize) -> String {
    messages(bytes, |number| format!(r#"{{"role":"{}","content":"{number}"}}"#, ["user", "assistant"][number % 2]))
}

/// A field of the process's status: `VmRSS` is what it has now, and `VmHWM` the most that it had.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
