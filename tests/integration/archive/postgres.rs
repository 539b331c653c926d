//! What only PostgreSQL has: a connection, a password, TLS, and replicas that start together.

use super::*;
use crate::support::postgres::certificates;

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn replicas_that_start_together_migrate_once() {
    let home = Home::on_postgres();
    let postgres = home.postgres().unwrap();
    postgres.sql("ALTER DATABASE team SET log_statement = ddl");
    let starting =
        Vec::from_iter((0..6).map(|_| Running::start(&mut home.command(&["serve", "--listen", "127.0.0.1:0"]))));
    let servers = Vec::from_iter(starting.into_iter().map(|running| Server::of(running, &home)));
    let summary = servers.iter().fold(String::new(), |summary, server| summarize(server, &reading("walrus"), &summary));
    servers.iter().for_each(|server| assert_has(&search(server, &summary, "walrus"), &["> walrus"]));
    assert_eq!(postgres.log().matches("CREATE TABLE entries").count(), 1);
    assert_lacks(&postgres.log(), &["ERROR"]);
    assert!(!home.path(FILE).exists() && !home.path(".recap/history.jsonl").exists());
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_database_of_each_version_opens_whole_and_goes_on() {
    let fresh = Home::on_postgres();
    fresh.run(&["archive", "list"]).ok();
    for version in 1..=fresh.postgres().unwrap().sql("SELECT version FROM schema_version").parse().unwrap() {
        let stored = |name: String| std::fs::read_to_string(repo("tests/fixtures/archives").join(name)).unwrap();
        let home = Home::on_postgres();
        let mut restoring = home.postgres().unwrap().session();
        restoring.send("SET ROLE recap;").send(&stored(format!("postgres-{version}.sql")));
        assert_lacks(&restoring.end().ok().stderr, &["ERROR"]);
        let server = Server::start(home.set("recap.archive.maxAgeDays", 36_500), &[]);
        let summary = summarize(&server, &reading("marmot"), &stored("6.txt".into()));
        for query in ["retried", "ledger writer", "连接池", "marmot"] {
            assert_has(&search(&server, &summary, query), &["← match"]);
        }
        assert_has(&home.run(&["token", "list"]).ok().stdout, &["first"]);
        assert_has(&home.run(&["history"]).ok().stdout, &["shop-5"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn an_outage_costs_a_handle_and_the_conversation_goes_on_after_it() {
    let (home, mut server) = archiving_in(Home::on_postgres());
    let (postgres, first) = (home.postgres().unwrap(), summarize(&server, &reading("walrus"), ""));
    postgres.stop();
    let during = answer_to(&server, &[user("Remember the marmot.")], &first);
    assert_has(text(&during["archive"]["problem"]), &["Check that PostgreSQL is running"]);
    assert_eq!(server.post("/v1/recall", &json!({ "handle": handle_in(&first), "query": "walrus" })).0, 503);
    server.running.wait_for(&["requests go on without the database"]);
    let mut late = Server::start(&home, &[]);
    wait_until("it has found the database down", || late.running.said().contains("requests go on without"));
    assert_eq!(
        (late.get("/readyz"), answer_to(&late, &turns(1..=3), "")["summarizer"].clone()),
        (r#"{"status":"ok"}"#.into(), json!("extractive"))
    );

    postgres.resume();
    server.running.wait_for(&["answers again"]);
    late.running.wait_for(&["answers again"]);
    let after = summarize(&late, &reading("stoat"), text(&during["summary"]));
    assert_has(&everything(&server, &after), &["walrus", "marmot", "stoat"]);
    assert_lacks(&format!("{during}{}{}", server.running.said(), late.running.said()), &[&Postgres::password()]);
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_connection_that_fails_names_its_fix_and_never_the_password() {
    let home = Home::on_postgres();
    let (postgres, password) = (home.postgres().unwrap(), Postgres::password());
    postgres.sql("CREATE DATABASE other");
    postgres.sql("CREATE DATABASE latin OWNER recap ENCODING LATIN1 TEMPLATE template0");
    home.run(&["archive", "list"]).ok();
    postgres.sql("UPDATE schema_version SET version = 99");
    let cases = [
        (("/team", "/team"), "a later recap"),
        (("@", "2@"), "Check the user and the password"),
        (("/team", "/missing"), "Create that database"),
        (("/team", "/other"), "Make this user the owner"),
        (("/team", "/latin"), "ENCODING 'UTF8'"),
        (("/team", "/team?sslmode=require"), "sslmode=disable"),
        (("/team", "/team?sslrootcert=/missing.pem"), "found no certificate"),
        (("@", "@more@"), "%40"),
    ];
    for ((from, to), fix) in cases {
        home.set("recap.archive.url", postgres.url().replace(from, to));
        let said = home.run(&["archive", "list", "--verbose"]).failed() + &home.run(&["token", "list"]).failed();
        let doctor = home.run(&["doctor", "--url", "http://127.0.0.1:1", "--json"]);
        assert!(said.contains(fix) && doctor.stdout.contains(fix), "{said}{}", doctor.stdout);
        assert_lacks(&(said + &doctor.stdout + &doctor.stderr), &[&password]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn tls_is_used_only_with_the_right_authority_and_name() {
    let (home, [ours, other]) = (Home::on_postgres(), [certificates(), certificates()]);
    let postgres = home.postgres().unwrap();
    postgres.require_tls(ours.path());
    let list = |host: &str, query: String| {
        home.set("recap.archive.url", format!("postgres://recap@{host}:{}/team?{query}", postgres.port));
        home.command(&["archive", "list"]).env("PGPASSWORD", Postgres::password()).finish()
    };
    let trusting = |dir: &tempfile::TempDir| format!("sslrootcert={}/ca.crt", dir.path().display());
    list("127.0.0.1", trusting(&ours)).ok();
    for (host, query) in
        [("127.0.0.1", trusting(&other)), ("127.0.0.1", "sslmode=require".into()), ("localhost", trusting(&ours))]
    {
        assert_has(&list(host, query).failed(), &["certificate", "sslrootcert=FILE"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: tests/run --all"]
fn a_long_history_keeps_its_totals_and_the_size_counts_what_is_left() {
    let (home, server) = archiving_in(Home::on_postgres());
    let (postgres, summary) = (home.postgres().unwrap(), summarize(&server, &reading("walrus"), ""));
    postgres.sql("INSERT INTO history (line) SELECT line FROM history, generate_series(2, 20499)");
    summarize(&server, &reading("heron"), &summary);
    assert_eq!(home.run(&["history", "--json"]).json()["totals"]["compactions"], 20_500);
    assert_eq!(count(&home, "history"), 10_251);

    wait_until("both summaries are stored", || count(&home, "summaries") == 2);
    let said = home.run(&["archive", "forget", &handle_in(&summary)]).ok().stderr;
    assert_has(&said, &["write-ahead log", "backups"]);
    assert_eq!(postgres.sql("SELECT bytes, (SELECT count(*) FROM words) FROM usage"), "0|0");
}
