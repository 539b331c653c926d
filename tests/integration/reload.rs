//! Plugins and the config change under a running host.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use recap::{CompactOptions, Event, Recap, Report};
use sha2::Digest;

use crate::support::*;

const PLUGIN: &str = ".recap/plugins/actor.wasm";

/// A library user whose `Recap` watches a home.
pub struct Host {
    pub home: Home,
    recap: Recap,
    events: mpsc::Receiver<String>,
    runtime: tokio::runtime::Runtime,
}

impl Host {
    fn start() -> Self {
        let home = Home::with(&turns(1..=3));
        home.actor("");
        let host = Self::watching(home);
        host.assert_serves(0);
        host
    }

    pub fn watching(home: Home) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let recap = runtime.block_on(async { Recap::watching(home.source()).unwrap() });
        let (send, events) = mpsc::channel();
        recap.subscribe(move |event| {
            if !matches!(event, Event::Progress(_)) {
                let _ = send.send(format!("{event:?}"));
            }
        });
        Self { home, recap, events, runtime }
    }

    fn call(&self, provider: Option<&str>) -> impl Future<Output = recap::Result<Report>> + use<> {
        let (recap, path, mut options) = (self.recap.clone(), self.home.path(SESSION), CompactOptions::default());
        (options.dry_run, options.provider) = (true, provider.map(String::from));
        async move { recap.compact(path, &options).await }
    }

    /// The summary, or the error.
    pub fn answer(&self) -> String {
        self.runtime.block_on(self.call(None)).map_or_else(|error| error.to_string(), |report| report.summary.unwrap())
    }

    #[track_caller]
    fn assert_serves(&self, build: usize) {
        assert_has(&self.answer(), &[&format!("summary by build-{build:04}")]);
    }

    /// Makes a change, and waits for an event that says `what`.
    #[track_caller]
    pub fn after<T>(&self, what: &str, change: impl FnOnce(&Home) -> T) -> &Self {
        self.events.try_iter().for_each(drop);
        change(&self.home);
        wait_until(what, || self.events.try_iter().any(|event| event.contains(what)));
        self
    }
}

#[test]
fn every_way_of_replacing_a_file_takes_effect() {
    let host = Host::start();
    let plugin = host.home.path(PLUGIN);
    let reloaded = |build: usize, change: &dyn Fn(&Home, Vec<u8>)| {
        host.after("PluginReloaded", |home| change(home, actor_build(build))).assert_serves(build);
    };
    reloaded(1, &|home, build| drop(home.write(PLUGIN, build)));
    reloaded(2, &|home, build| fs::rename(home.write("staged", build), &plugin).unwrap());
    reloaded(3, &|home, build| {
        fs::remove_file(&plugin).unwrap();
        fs::hard_link(home.write("target/hard.wasm", build), &plugin).unwrap();
    });
    reloaded(4, &|home, build| drop(home.write("target/hard.wasm", build)));
    reloaded(5, &|home, build| {
        fs::remove_file(&plugin).unwrap();
        std::os::unix::fs::symlink(home.write("dist/soft.wasm", build), &plugin).unwrap();
    });
    reloaded(6, &|home, build| fs::rename(home.write("staged", build), home.path("dist/soft.wasm")).unwrap());

    host.after("PluginRemoved", |home| fs::remove_dir_all(home.path(".recap/plugins")).unwrap());
    assert_has(&host.answer(), &["unknown-provider"]);
    reloaded(7, &|home, build| drop(home.write(PLUGIN, build)));
    host.home.install("added", actor_build(8));
    assert_has(&host.runtime.block_on(host.call(Some("added"))).unwrap().summary.unwrap(), &["build-0008"]);
}

#[test]
fn a_broken_or_unpinned_build_leaves_the_last_good_one_serving() {
    let host = Host::start();
    host.after("partly written", |home| home.write(PLUGIN, &actor_build(1)[..9000])).assert_serves(0);
    host.after("PluginReloaded", |home| home.write(PLUGIN, actor_build(1))).assert_serves(1);
    let pin = |build| hex::encode(sha2::Sha256::digest(actor_build(build)));
    host.after("ConfigReloaded", |home| _ = home.set("recap.plugins.actor.sha256", pin(1)));
    host.after(&pin(2), |home| home.write(PLUGIN, actor_build(2))).assert_serves(1);
    host.after("PluginReloaded", |home| _ = home.set("recap.plugins.actor.sha256", pin(2))).assert_serves(2);
}

#[test]
fn the_provider_settings_and_grants_follow_the_config_unless_it_is_broken() {
    let (host, mock) = (Host::start(), MockModel::saying("From the model."));
    let set = |key: &str, value: Value| host.after("ConfigReloaded", |home| _ = home.set(key, value)).answer();
    assert_has(&set("recap.plugins.actor.settings", "ask 1".into()), &["denied"]);
    set("models.providers.mock", json!({ "baseUrl": mock.url, "contextWindow": 9000 }));
    set("agents.defaults.model", "mock/m".into());
    assert_has(&set("recap.plugins.actor.allow.llm", true.into()), &["From the model."]);
    assert_has(&host.after("not valid JSON5", |home| home.write(CONFIG, "{ agents: ")).answer(), &["From the model."]);
    assert_has(&set("agents.defaults.compaction.provider", "extractive".into()), &["## The conversation so far"]);
}

#[test]
fn a_call_in_flight_finishes_on_the_old_version() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let mock = MockModel::start(move |_| Answer::Text(format!("{:?}", released.lock().unwrap().recv().is_err())));
    let home = Home::with(&turns(1..=3));
    home.model(&mock, 100_000).actor("ask 1").set("recap.plugins.actor.allow.llm", true);
    let host = Host::watching(home);
    let in_flight = host.runtime.spawn(host.call(None));
    wait_until("the guest waits for the model", || !mock.requests().is_empty());
    host.after("PluginReloaded", |home| home.write(PLUGIN, guest("everything")));
    drop(release);
    assert!(body(&host.runtime.block_on(in_flight).unwrap().unwrap().summary.unwrap()).starts_with("true"));
    assert!(body(&host.answer()).starts_with("6 messages: true"));
}

#[test]
fn two_hundred_swaps_under_concurrent_calls_fail_no_call() {
    let (host, done) = (Host::start(), Arc::new(AtomicBool::new(false)));
    let caller = |_| {
        let (recap, path, done) = (host.recap.clone(), host.home.path(SESSION), done.clone());
        host.runtime.spawn(async move {
            let (mut options, mut builds) = (CompactOptions::default(), std::collections::BTreeSet::new());
            options.dry_run = true;
            while !done.load(Ordering::Relaxed) {
                let summary = recap.compact(&path, &options).await.unwrap().summary.unwrap();
                builds.insert(body(&summary).to_owned());
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
            builds
        })
    };
    let callers: Vec<_> = (0..3).map(caller).collect();
    let builds = [0, 1, 2].map(actor_build);
    for swap in 1..=200 {
        let (event, bytes) = match swap % 4 {
            3 => ("ReloadFailed", &builds[0][..swap * 20]),
            build => ("PluginReloaded", &builds[build][..]),
        };
        host.after(event, |home| home.write(PLUGIN, bytes));
    }
    done.store(true, Ordering::Relaxed);
    for caller in callers {
        assert_eq!(host.runtime.block_on(caller).unwrap().len(), 3);
    }
}

#[test]
fn ten_spinning_guests_do_not_stop_a_well_behaved_one() {
    let home = Home::with(&turns(1..=3));
    home.actor("").install("spinner", guest("actor"));
    home.set("recap.plugins.spinner", json!({ "settings": "spin", "limits": { "timeoutSeconds": 3600 } }));
    let host = Host::watching(home);
    let (send, started) = mpsc::channel();
    host.recap.subscribe(move |event| {
        if matches!(event, Event::Progress(step) if step.starts_with("spinner has read")) {
            send.send(()).unwrap();
        }
    });
    let spinners: Vec<_> = (0..10).map(|_| host.runtime.spawn(host.call(Some("spinner")))).collect();
    assert_eq!(started.iter().take(10).count(), 10);
    host.assert_serves(0);
    assert!(spinners.iter().all(|spinner| !spinner.is_finished()));
}
