//! Replicas on one PostgreSQL database act as one proxy.

use rustix::process::Signal;

use super::agent::Agent;
use super::planning::{CUTTER, STUBBER, breaks, history, warm_up};
use super::*;
use crate::archive::{count, stored_bytes};

fn replicas(upstream: &Upstream, home: &Home) -> [Server; 3] {
    let replicas = [(); 3].map(|()| before(&upstream.service, home, &[]));
    replicas.iter().for_each(warm_up);
    replicas
}

fn with_window() -> (Home, Upstream) {
    let home = Home::on_postgres();
    home.set("recap.proxies.up.window", 8000);
    (home, Upstream::start(8000))
}

fn outcomes(home: &Home) -> Vec<String> {
    history(home).iter().map(|record| text(&record["outcome"]).into()).collect()
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn fifty_requests_with_one_history_cause_one_summary_and_send_the_same_bytes() {
    for has_model in [true, false] {
        let (home, upstream) = with_window();
        let model = if has_model {
            Some(gated_model(&home))
        } else {
            home.compaction("provider", "extractive");
            None
        };
        let (replicas, body) = (replicas(&upstream, &home), chat(22));
        std::thread::scope(|scope| {
            for number in 0..50 {
                let (replica, body) = (&replicas[number % 3], &body);
                scope.spawn(move || assert!(["folded", "reused"].contains(&ask(replica, body).action())));
            }
            if let Some((model, gate)) = &model {
                wait_until("a summary is being written", || !model.requests().is_empty());
                gate.open();
            }
        });
        let sent = upstream.service.hits();
        assert!(sent.len() == 50 && sent.iter().all(|hit| hit.body == sent[0].body));
        assert_eq!(outcomes(&home), ["compacted"]);
        assert_eq!(model.map(|(model, _)| model.requests().len()), has_model.then_some(1));
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn requests_that_waited_on_one_replica_share_a_fold_that_cannot_be_stored() {
    let (home, upstream) = with_window();
    let (model, gate) = gated_model(&home);
    gate.open();
    let ([first, second, _], session) = (replicas(&upstream, &home), [("x-session-id", "erased")]);
    post(&first, CHAT, &session, &chat(22));
    home.run(&["archive", "forget", "erased"]).ok();
    std::thread::scope(|scope| {
        (0..20).for_each(|_| _ = scope.spawn(|| post(&second, CHAT, &session, &chat(22)).action().len()))
    });
    assert_eq!((model.requests().len(), count(&home, "folds")), (2, 0));
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_replica_that_is_killed_or_frozen_while_it_writes_a_summary_blocks_nobody() {
    for signal in [Signal::KILL, Signal::STOP] {
        let (home, upstream) = with_window();
        let (model, gate) = gated_model(&home);
        let [mut writer, waiter, other] = replicas(&upstream, &home);
        let _unanswered = writer.begin("POST /proxy/up/chat/completions", &chat(22).to_string());
        wait_until("a summary is being written", || model.requests().len() == 1);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| ask(&waiter, &chat(22)));
            writer.running.signal(signal);
            wait_until("another replica writes it", || model.requests().len() == 2);
            gate.open();
            let answered = waiting.join().unwrap();
            assert_eq!((answered.action(), answered.header("x-recap-summarizer")), ("folded", "builtin"));
        });
        assert_eq!((ask(&other, &chat(23)).action(), model.requests().len()), ("reused", 2));
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_summary_that_one_replica_prepares_is_committed_by_another_and_paid_for_once() {
    let (home, upstream) = with_window();
    let (model, gate) = gated_model(&home);
    let ([mut first, second, third], near) = (replicas(&upstream, &home), 13);
    assert_eq!(ask(&first, &chat(near)).action(), "");
    wait_until("a summary is being written", || model.requests().len() == 1);
    assert_eq!(ask(&second, &chat(near)).action(), "");
    gate.open();
    wait_until("it is in the database", || count(&home, "prepared") == 1);
    assert_eq!(ask(&third, &chat(near)).action(), "");
    assert_eq!((count(&home, "spans"), outcomes(&home).len()), (0, 0));

    assert_eq!(ask(&second, &chat(near + 4)).action(), "folded");
    assert_has(&upstream.last().to_string(), &["By the model."]);
    assert_has(&crate::archive::search(&third, &upstream.last().to_string(), "@u1"), &["> @u1 "]);
    first.stop();
    assert_eq!((model.requests().len(), outcomes(&home)), (1, vec!["compacted".into()]));
    wait_until("the row has let go of it", || {
        count(&home, "prepared WHERE summary IS NULL AND discarded IS NULL") == 1
    });
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_prepared_summary_is_forgotten_with_its_session_or_else_counted_when_it_expires() {
    let (home, upstream) = with_window();
    let (_model, gate) = gated_model(&home);
    gate.open();
    let [mut first, mut second, _] = replicas(&upstream, &home);
    for session in ["erased", "left"] {
        post(&first, CHAT, &[("x-session-id", session)], &chat(13));
    }
    wait_until("both are in the database", || count(&home, "prepared") == 2);
    first.stop();
    home.run(&["archive", "forget", "erased"]).ok();
    assert_eq!(post(&second, CHAT, &[("x-session-id", "erased")], &chat(22)).action(), "folded");
    assert_eq!(count(&home, "prepared WHERE session = 'erased'"), 0);
    second.stop();

    home.postgres().unwrap().sql("UPDATE prepared SET written = 0");
    let _trimming = Server::start(&home, &[]);
    wait_until("it has expired", || outcomes(&home).contains(&"discarded".into()));
    assert_lacks(&stored_bytes(&home), &["by the model", "@u1", "erased"]);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn under_a_planner_a_request_changes_only_at_a_decision_whichever_replica_sends_it() {
    for (planner, dialect) in itertools::iproduct!([CUTTER, STUBBER], [CHAT, "messages", "responses"]) {
        let (upstream, home) = (Upstream::start(usize::MAX), Home::on_postgres());
        home.planner("mine.js", planner);
        let (replicas, mut agent) = (replicas(&upstream, &home), Agent::new(dialect));
        (0..20).for_each(|turn| drop(agent.turn(&replicas[turn % 3])));
        let records = history(&home);
        assert!((2..10).contains(&records.len()), "{dialect} {records:?}");
        assert_eq!((breaks(&upstream), upstream.refusals()), (records.len(), vec![]), "{dialect} {planner}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_planner_is_told_of_the_last_request_through_any_replica() {
    let (upstream, home) = (Upstream::start(usize::MAX), Home::on_postgres());
    home.planner("mine.js", "export const plan = ({ idleSeconds }) => idleSeconds > 3000 && { cut: 20 };");
    let [first, second, _] = replicas(&upstream, &home);
    assert_eq!(ask(&first, &chat(10)).action(), "");
    let postgres = home.postgres().unwrap();
    wait_until("the note is written", || count(&home, "notes") == 1);
    drop(first);
    // The note says that an hour has passed, which the second replica could not know by itself.
    postgres.sql("UPDATE notes SET note = jsonb_set(note::jsonb, '{sent,secs_since_epoch}', to_jsonb(extract(epoch FROM now())::bigint - 3600))");
    assert_eq!(ask(&second, &chat(11)).action(), "folded");
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_window_that_one_replica_has_learned_costs_the_others_no_refusal() {
    let (home, upstream) = (Home::on_postgres(), Upstream::start(8000));
    let replicas = replicas(&upstream, home.compaction("provider", "extractive"));
    let actions = [0, 1, 2].map(|at| ask(&replicas[at], &chat(22 + at)).action().to_owned());
    assert_eq!((actions, upstream.refusals().len()), (["folded", "reused", "reused"].map(String::from), 1));
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn after_an_outage_the_replicas_agree_on_one_fold_again() {
    let (home, upstream) = with_window();
    let mut replicas = replicas(&upstream, home.compaction("provider", "extractive"));
    home.postgres().unwrap().stop();
    assert_eq!(ask(&replicas[0], &chat(23)).action(), "folded");
    assert_has(&upstream.last().to_string(), &["could not be archived"]);
    replicas.iter_mut().for_each(|replica| drop(replica.running.wait_for(&["requests go on without the database"])));
    home.postgres().unwrap().resume();
    replicas.iter_mut().for_each(|replica| drop(replica.running.wait_for(&["answers again"])));
    assert_eq!([1, 0, 2].map(|at| ask(&replicas[at], &chat(23)).action().to_owned()), ["folded", "reused", "reused"]);
    assert_eq!(breaks(&upstream), 1);
}

#[test]
fn a_database_that_accepts_connections_and_never_answers_fails_no_turn() {
    let (home, upstream, silent) =
        (Home::on_sqlite(), Upstream::start(8000), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    home.set("recap.archive.url", format!("postgres://recap@{}/team", silent.local_addr().unwrap()));
    let server =
        before(&upstream.service, home.set("recap.proxies.up.window", 8000).compaction("provider", "extractive"), &[]);
    assert_eq!([22, 23].map(|turns| ask(&server, &chat(turns)).action().to_owned()), ["folded", "reused"]);
}
