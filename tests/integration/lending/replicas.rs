//! A bridge's requests reach the replicas in any order.

use super::preparing::{commit, prepare};
use super::*;

fn replicas(script: &str) -> (Home, [Server; 3]) {
    let home = providing_in(Home::on_postgres(), script);
    let replicas = [(); 3].map(|()| Server::start(&home, &[]));
    (home, replicas)
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_summary_is_prepared_once_and_committed_anywhere_with_its_state() {
    let counts = "async () => { const turn = Number(state.load() ?? 0) + 1; state.save(`${turn}`); \
                  return `${await llm.complete({ user: 'Go.' })} Turn ${turn}.` }";
    let (home, [mut first, second, third]) = replicas(counts);
    let writing = Exchange::begin(&first, "prepare", &request(&turns(1..=8)));
    writing.prompt(&first).unwrap();
    let waiting = Exchange::begin(&second, "prepare", &request(&turns(1..=9)));
    assert_eq!(writing.finish(&first, "Prepared.").0["outcome"], "prepared");
    assert_eq!(waiting.finish(&second, "Again."), (json!({ "outcome": "prepared" }), 0));

    let (status, answer) = commit(&third, &request(&turns(1..=11)));
    assert_eq!(
        (status, body(text(&answer["summary"])), number(&answer["messagesKept"])),
        (200, "Prepared. Turn 1.", 6)
    );
    let recalled = crate::archive::everything(&second, text(&answer["summary"]));
    assert!(recalled.contains("@u8") && !recalled.contains("@u9"), "{recalled}");
    assert_eq!((commit(&first, &request(&turns(1..=11))).0, prepare(&second, &request(&turns(1..=11))).1), (404, 0));
    first.stop();
    assert_eq!(history(&home), ["compacted 103"]);

    let next = with(request(&turns(9..=16)), "previousSummary", answer["summary"].clone());
    let (next, _) = Exchange::begin(&second, "summarize", &next).finish(&second, "Next.");
    assert_eq!(body(text(&next["summary"])), "Next. Turn 2.");
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn one_that_no_longer_fits_is_counted_once() {
    let (home, [mut first, second, third]) = replicas(ASKS);
    assert_eq!(prepare(&first, &request(&turns(1..=8))), ("prepared".into(), 1));
    let edited = request(&[turns(1..=3), turns(5..=10)].concat());
    assert_eq!(commit(&second, &edited).0, 404);
    Exchange::begin(&third, "summarize", &edited).finish(&third, "Now.");
    first.stop();
    assert_eq!(history(&home), ["discarded 103", "compacted 103"]);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_commit_does_not_wait_for_another_replicas_summary_that_it_cannot_use() {
    let (_home, [first, second, _]) = replicas(ASKS);
    let unanswered = Exchange::begin(&first, "prepare", &request(&turns(1..=8)));
    unanswered.prompt(&first).unwrap();
    let rewound = with(request(&turns(1..=5)), "timeoutMs", 20_000);
    assert_eq!(commit(&second, &rewound).0, 404);
}
