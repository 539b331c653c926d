//! `recap archive copy`.

use super::keeping::log;
use super::*;

fn copy(target: &Home, source: &Home, flags: &[&str]) -> Finished {
    target.run(&[&["archive", "copy", source.path(FILE).to_str().unwrap(), "--json"], flags].concat())
}

fn in_session(server: &Server, id: &str, messages: &[Value], previous: &str) -> String {
    let request = json!({ "messages": messages, "conversation": id, "previousSummary": previous });
    text(&server.post("/v1/summarize", &request).1["summary"]).into()
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_copy_gives_the_same_answers_as_its_source() {
    let ((home, server), mut random) = (archiving_in(Home::on_sqlite()), fastrand::Rng::with_seed(3));
    let (mut latest, mut summaries) = ([const { String::new() }; 3], Vec::new());
    for round in 0..4 {
        for (summary, mark) in latest.iter_mut().zip(["heron", "walrus", "marmot"]) {
            let recalled = tool("recap_recall", json!({}), "An otter\0 that was only recalled.");
            let messages = [turns(round * 3 + 1..=round * 3 + 3), recalled, log(mark, &mut random)].concat();
            *summary = in_session(&server, mark, &messages, summary);
            summaries.push(summary.clone());
        }
    }
    summaries.push(in_session(&server, "fork", &reading("heron on a branch"), &summaries[0]));
    shift(&home, "id = 3", -91);
    summaries.push(summarize(&server, &reading("连接池 src/userProfiles.ts"), ""));
    home.run(&["archive", "forget", "walrus"]).ok();
    let token = home.run(&["token", "add", "ops"]).ok().stdout;

    let answers = |server: &Server| {
        let queries = ["heron", "marmot abc", "lazy dogs and foxes", "otter", "@u7", "user profile", "连接"];
        let questions = queries
            .map(|query| json!({ "query": query }))
            .into_iter()
            .chain([1, 40, 300].map(|it| json!({ "entry": it })));
        let ask = |(summary, mut question): (&String, Value)| {
            question["handle"] = handle_in(summary).into();
            let (status, answer) = server.post("/v1/recall", &question);
            (status, Some(answer).filter(|_| status == 200))
        };
        Vec::from_iter(itertools::iproduct!(&summaries, questions).map(ask))
    };
    let printed = || {
        let commands = [
            &["archive", "list"][..],
            &["archive", "search", "heron", "foxes"],
            &["history"],
            &["history", "last"],
            &["token", "list"],
        ];
        commands.map(|command| home.run(&[command, &["--json"]].concat()).json())
    };
    let (answered, shown) = (answers(&server), printed());
    assert!(answered.iter().filter(|(status, _)| *status == 200).count() > 60 && answered.iter().any(|it| it.0 == 404));
    drop(server);

    let postgres = Postgres::start();
    home.set("recap.archive.url", postgres.url());
    // The conversations get other ids than they had.
    home.run(&["archive", "list"]).ok();
    postgres.sql("ALTER TABLE conversations ALTER id RESTART WITH 77");
    assert_has(&home.run(&["archive", "copy"]).ok().stdout, &["Copied 3 conversations, 1 token and 14 records"]);
    assert_has(
        &home.run(&["archive", "copy"]).ok().stdout,
        &["0 conversations, 0 tokens and 0 records", "3 conversations that it has already"],
    );
    std::fs::remove_file(home.path(FILE)).unwrap();
    let server = Server::start(&home, &[]);
    answers(&server).into_iter().zip(answered).for_each(|(copied, source)| assert_eq!(copied, source));
    assert_eq!(printed(), shown);
    assert_eq!(server.post_as(token.trim(), "/v1/summarize", &json!({ "messages": turns(1..=3) })).0, 200);
    assert_has(&in_session(&server, "walrus", &reading("more"), "Own."), &["⟦recall, forgotten⟧"]);
    assert_has(&search(&server, &in_session(&server, "heron", &reading("more"), "Own."), "heron"), &["> heron"]);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn an_archive_of_each_version_is_copied_whole_for_a_caller_and_goes_on() {
    for version in 1..=6 {
        let home = Home::on_postgres();
        let token = home.set("recap.archive.maxAgeDays", 36_500).run(&["token", "add", "ops"]).ok().stdout;
        let server = Server { token: token.trim().into(), ..Server::start(&home, &[]) };
        let stored =
            |ending: &str| std::fs::read(repo(&format!("tests/fixtures/archives/{version}.{ending}"))).unwrap();
        let source = Home::on_sqlite();
        source.write(FILE, stored("sqlite"));
        copy(&home, &source, &["--caller", "ops"]).ok();
        let summary = summarize(&server, &reading("marmot"), &String::from_utf8(stored("txt")).unwrap());
        for query in ["retried", "ledger writer", "billing/webhooks.py", "连接池", "9fceb02", "marmot"] {
            assert_has(&search(&server, &summary, query), &["← match"]);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_second_copy_adds_what_is_new_and_brings_back_nothing() {
    let ((source, local), (team, replica)) = (archiving_in(Home::on_sqlite()), archiving_in(Home::on_postgres()));
    let [grown, forgotten, diverged] =
        ["heron", "walrus", "marmot"].map(|mark| in_session(&local, mark, &reading(mark), ""));
    source.run(&["token", "add", "ops"]).ok();
    assert_eq!(copy(&team, &source, &[]).json()["conversations"], 3);
    team.run(&["archive", "forget", &handle_in(&forgotten)]).ok();
    team.run(&["token", "revoke", "ops"]).ok();
    let in_team = summarize(&replica, &reading("otter"), &diverged);
    let [grown, _] = [grown, diverged].map(|summary| summarize(&local, &reading("stoat"), &summary));

    let said = copy(&team, &source, &[]).failed();
    assert_has(&said, &[r#""conversations": 1"#, r#""forgotten": 1"#, "1 conversation went on in both places"]);
    assert_has(&everything(&replica, &grown), &["heron", "stoat"]);
    assert_has(&everything(&replica, &in_team), &["marmot", "otter"]);
    assert_lacks(&stored_bytes(&team), &["walrus"]);
    assert!(team.run(&["token", "list", "--json"]).json()[0]["revokedAt"].is_string());
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_copy_that_cannot_be_whole_copies_nothing() {
    let ((source, local), team) = (archiving_in(Home::on_sqlite()), Home::on_postgres());
    assert_has(&copy(&team, &source, &[]).failed(), &["there is no archive at"]);
    summarize(&local, &reading(&filler(400_000)), "");
    assert_has(&source.run(&["archive", "copy"]).failed(), &["Set recap.archive.url"]);
    assert_has(&copy(&team, &source, &["--caller", "nobody"]).failed(), &["recap token add"]);
    assert_has(
        &copy(team.set("recap.archive.maxSize", "1mb"), &source, &[]).failed(),
        &["Raise recap.archive.maxSize"],
    );
    assert_eq!(count(&team, "conversations"), 0);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn what_is_forgotten_on_either_side_is_in_no_later_copy() {
    let ((source, local), (team, replica)) = (archiving_in(Home::on_sqlite()), archiving_in(Home::on_postgres()));
    for mark in ["heron", "walrus"] {
        in_session(&local, mark, &reading(mark), "");
    }
    in_session(&replica, "walrus", &reading("later"), "");
    team.run(&["archive", "forget", "walrus"]).ok();
    assert_eq!(copy(&team, &source, &[]).json()["forgotten"], 1);
    assert_has(&stored_bytes(&team), &["heron"]);
    source.run(&["archive", "forget", "heron"]).ok();
    copy(&team, &source, &[]).ok();
    assert_lacks(&stored_bytes(&team), &["heron", "walrus"]);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_copy_gives_a_conversation_to_no_namesake_and_takes_it_from_no_caller() {
    let ((source, local), (team, replica)) = (archiving_in(Home::on_sqlite()), archiving_in(Home::on_postgres()));
    let add = |home: &Home, name| home.run(&["token", "add", name]).ok().stdout.trim().to_owned();
    let (laptop, _) = (add(&team, "laptop"), add(&team, "ci"));
    let opens =
        |summary: &str| replica.post_as(&laptop, "/v1/recall", &json!({ "handle": handle_in(summary), "entry": 1 })).0;
    let (first, forgotten) = (in_session(&local, "one", &reading("heron"), ""), uuid::Uuid::new_v4().to_string());
    in_session(&local, &forgotten, &reading("walrus"), "");
    source.run(&["archive", "forget", &forgotten]).ok();
    copy(&team, &source, &[]).ok();
    assert_eq!(opens(&first), 404);
    copy(&team, &source, &["--caller", "laptop"]).ok();
    let grown = in_session(&local, "one", &reading("stoat"), &first);
    copy(&team, &source, &[]).ok();
    assert_eq!([opens(&first), opens(&grown)], [200; 2]);
    assert_has(&copy(&team, &source, &["--caller", "ci"]).failed(), &["gave this archive to laptop"]);

    let as_laptop = Server { token: laptop.clone(), ..Server::start(&team, &[]) };
    assert_has(&in_session(&as_laptop, &forgotten, &reading("more"), "Own."), &["⟦recall, forgotten⟧"]);
    in_session(&as_laptop, "one", &reading("more"), "Own.");
    assert_eq!(count(&team, "conversations"), 1);
    add(&source, "ci");
    assert_has(&copy(&team, &source, &[]).failed(), &["their own caller ci"]);
    assert_eq!(copy(&team, &source, &["--caller", "laptop"]).json()["tokens"], 0);
}
