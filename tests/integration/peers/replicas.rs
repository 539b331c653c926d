//! Replicas behind a real nginx with the guide's config, on a real PostgreSQL.

use std::collections::BTreeSet;
use std::process::Command;

use itertools::Itertools;
use rustix::process::Signal;

use crate::support::postgres::{certificates, free_port};
use crate::support::upstream::extends;
use crate::support::*;

struct Team {
    home: Home,
    replicas: Vec<Server>,
    flags: Vec<String>,
    certificates: tempfile::TempDir,
    url: String,
    _nginx: Running,
}

impl Team {
    fn start(home: Home, flags: &[&str]) -> Self {
        let start = |_| Server::start_at(&format!("127.0.0.1:{}", free_port()), &home, flags);
        let (replicas, certificates, port) = (Vec::from_iter((0..3).map(start)), certificates(), free_port());
        let guide = std::fs::read_to_string(repo("docs/operators/team.md")).unwrap();
        let site = guide.split("```nginx").nth(1).unwrap().split_once('\n').unwrap().1.split("```").next().unwrap();
        let mut servers = replicas.iter().map(|replica| format!("server {} max_fails=0;", replica.address));
        let site = site
            .replace("server 127.0.0.1:7327 max_fails=0;", &servers.next().unwrap())
            .replace("server 127.0.0.1:7328 max_fails=0;", &servers.join(" "))
            .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
            .replace("/etc/ssl/recap", certificates.path().to_str().unwrap());
        // Debian has no group `nobody`, which nginx would look up for root.
        let user = if rustix::process::geteuid().is_root() { "user root;" } else { "" };
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path temporary;"))
            .concat();
        let config = format!(
            "{user} daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} {site} }}"
        );
        let mut nginx = Command::new(format!("{}/nginx/bin/nginx", from_runner("RECAP_PEERS")));
        nginx.args(["-e", "stderr", "-p"]).arg(home.path("")).arg("-c").arg(home.write("nginx.conf", config));
        let nginx = Running::start(&mut nginx);
        wait_until("nginx listens", || {
            assert_lacks(&nginx.said(), &["emerg"]);
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        Self { home, replicas, flags, certificates, url: format!("https://127.0.0.1:{port}"), _nginx: nginx }
    }

    fn token(&self, name: &str) -> String {
        self.home.run(&["token", "add", name]).ok().stdout.trim().into()
    }

    fn restart(&mut self, number: usize, signal: Signal) {
        self.replicas[number].running.signal(signal).end();
        let flags = Vec::from_iter(self.flags.iter().map(String::as_str));
        self.replicas[number] = Server::start_at(&self.replicas[number].address, &self.home, &flags);
    }

    fn node(&self) -> Command {
        let mut node = Command::new(format!("{}/node/bin/node", from_runner("RECAP_PEERS")));
        node.env_clear().env("NODE_EXTRA_CA_CERTS", self.certificates.path().join("ca.crt"));
        node
    }
}

#[test]
#[ignore = "needs PostgreSQL, nginx and the SDKs: tests/run --all"]
fn thirty_two_long_conversations_outlast_killed_replicas_and_a_crash_of_postgresql() {
    // The mock counts JSON too, which is most of these short messages. A whole conversation is over twice its window.
    let (home, upstream) = (Home::on_postgres(), Upstream::start(20_000));
    home.set("recap.proxies.up", json!({ "url": upstream.service.url(""), "window": 8000, "provider": "extractive" }));
    let mut team = Team::start(home, &[]);
    let tokens = Vec::from_iter((0..32).map(|number| team.token(&format!("caller-{number}"))));
    let mut node = team.node();
    node.arg(repo("tests/peers/many-conversations.mjs")).arg(format!("{}/sdks", from_runner("RECAP_PEERS")));
    let mut agents = Running::start(node.args([&format!("{}/proxy/up", team.url), "300"]).args(&tokens));
    let mut after = |turns: usize| drop(agents.wait_for(&[&format!("{turns} turns.")]));
    for (turns, number, signal) in [(1600, 0, Signal::KILL), (2800, 1, Signal::TERM), (4000, 2, Signal::KILL)] {
        after(turns);
        team.restart(number, signal);
    }
    after(4800);
    team.home.postgres().unwrap().stop();
    after(5200);
    team.restart(1, Signal::KILL);
    after(5600);
    team.home.postgres().unwrap().resume();
    after(7200);
    team.restart(0, Signal::KILL);
    after(9600);
    agents.end().ok();

    let by_conversation =
        upstream.accepted().into_iter().into_group_map_by(|request| text(&request["model"]).to_owned());
    let (mut extending, mut sent, mut opened) = (0, upstream.refusals().len(), 0);
    for (number, token) in tokens.iter().enumerate() {
        let requests = &by_conversation[&format!("m{number}")];
        let changed = Vec::from_iter(
            requests.windows(2).filter(|pair| !extends(&pair[0], &pair[1])).map(|pair| pair[1].to_string()),
        );
        assert!(
            requests.len() >= 600 && changed.len() * 10 <= requests.len(),
            "{} of {} in {number}",
            changed.len(),
            requests.len()
        );
        assert_has(
            &requests[requests.len() - 1].to_string(),
            &[&format!("User: Never touch table {number}."), "page 300"],
        );
        (extending, sent) = (extending + requests.len() - 1 - changed.len(), sent + requests.len());
        let handles =
            BTreeSet::from_iter(changed.iter().filter(|it| it.contains("⟦recall recap:")).map(|it| handle_in(it)));
        assert!(handles.len() >= 3, "{handles:?}");
        for (handle, replica) in handles.iter().cartesian_product(&team.replicas) {
            let question = json!({ "handle": handle, "query": "Never touch table", "limit": 1 });
            let (status, answer) = replica.post_as(token, "/v1/recall", &question);
            assert!(
                status == 200 && text(&answer["text"]).contains(&format!("Never touch table {number}.")),
                "{answer}"
            );
            assert_eq!(replica.post_as(&tokens[(number + 1) % 32], "/v1/recall", &question).0, 404);
        }
        opened += handles.len();
    }
    println!(
        "{extending} of {sent} requests extend the one before, {opened} handles open; refused: {:?}",
        upstream.refusals()
    );
    assert!(extending * 10 >= sent * 9);
}

#[test]
#[ignore = "needs PostgreSQL and nginx: tests/run --all"]
fn a_bridge_lends_its_model_and_a_laptop_recalls_through_the_load_balancer() {
    let home = Home::on_postgres();
    home.compaction("provider", "hybrid").unguarded().run(&["bridge", "pi", "bridge"]).ok();
    let team = Team::start(home, &[]);
    let (token, messages) = (team.token("laptop"), team.home.write("messages.json", json!(turns(1..=8)).to_string()));
    let mut node = team.node();
    node.arg(repo("tests/peers/lend-model.mjs")).arg(team.home.path("bridge")).args([&team.url, &token]).arg(messages);
    let answers: Vec<Value> = serde_json::from_str(&succeed(&mut node)).unwrap();
    assert_eq!(answers.len(), 8);
    for (number, answer) in answers.iter().enumerate() {
        assert_has(text(&answer["summary"]), &[&format!("By the model of agent {number}.")]);
    }

    let laptop = Home::on_sqlite();
    let mut recall = laptop.command(&["recall", &handle_in(text(&answers[0]["summary"])), "foxes", "--url", &team.url]);
    assert_has(&recall.env("RECAP_TOKEN", &token).finish().failed(), &["certificate"]);
    assert_has(
        &recall.env("SSL_CERT_FILE", team.certificates.path().join("ca.crt")).finish().ok().stdout,
        &["← match"],
    );
    let mut curl = Command::new("curl");
    curl.args(["-s", "--noproxy", "*", "-H", "Host: localhost", "--cacert"])
        .arg(team.certificates.path().join("ca.crt"));
    assert_has(&succeed(curl.arg(format!("{}/proxy/up/models", team.url))), &["forbidden"]);
}
