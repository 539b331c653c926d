//! Publishing through Debian's docker-registry, with oras as a second client.

use std::process::Command;

use regex::Regex;

use crate::publishing::{release, serving};
use crate::support::*;

struct Registry {
    running: Running,
    host: String,
    password: Option<String>,
    storage: Home,
}

impl Registry {
    fn start(has_password: bool) -> Self {
        let storage = Home::new();
        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": storage.path("data") } },
            "http": { "addr": "127.0.0.1:0" },
        });
        if has_password {
            // The registry makes the file, with a random password that it logs.
            config["auth"] = json!({ "htpasswd": { "realm": "test", "path": storage.path("htpasswd") } });
        }
        let mut command = Command::new("docker-registry");
        let mut running = Running::start(command.arg("serve").arg(storage.write("config.yml", config.to_string())));
        let said = running.wait_for(&["listening on", "\n"]);
        let found = |pattern| Regex::new(pattern).unwrap().captures(&said).map(|found| found[1].to_owned());
        Self {
            host: found(r"listening on ([\d.:]+)").unwrap(),
            password: found(r#"password="?([\w-]+)"#),
            running,
            storage,
        }
    }

    fn oras(&self, home: &Home, args: &[&str]) -> String {
        let mut oras = Command::new("oras");
        succeed(
            oras.args(args)
                .arg("--plain-http")
                .env("HOME", home.path(""))
                .env_remove("DOCKER_CONFIG")
                .current_dir(home.path("")),
        )
    }

    /// Returns a home that is logged in, as `docker login` would leave it.
    fn account(&self) -> Home {
        let home = Home::with(&turns(1..=6));
        if let Some(password) = &self.password {
            // With an entry in the file, oras does not look for the machine's own keychain.
            home.write(".docker/config.json", r#"{ "auths": { "other.invalid": {} } }"#);
            self.oras(&home, &["login", &self.host, "--username", "docker", "--password", password]);
        }
        home
    }

    fn address(&self, tag: &str) -> String {
        format!("oci://{}/team/mine:{tag}", self.host)
    }

    fn publish(&self, home: &Home, script: &str, tag: &str, flags: &[&str]) -> Finished {
        home.write("draft.js", script);
        home.run(&[&["plugin", "publish", "draft.js", &self.address(tag)], flags].concat())
    }
}

#[test]
#[ignore = "needs docker-registry and oras: tests/run --all"]
fn publish_install_update_and_roll_back_with_and_without_a_password() {
    for has_password in [false, true] {
        let registry = Registry::start(has_password);
        let (author, operator) = (registry.account(), registry.account());
        let digest = registry.publish(&author, &release("1.0.0", ""), "1.0.0", &["--json"]).json()["digest"].clone();
        if has_password {
            let stranger = Home::new();
            assert_has(&stranger.run(&["plugin", "install", &registry.address("1.0.0")]).failed(), &["docker login"]);
            assert_has(&registry.publish(&stranger, &release("6.0.0", ""), "6.0.0", &[]).failed(), &["docker login"]);
        }
        assert_has(
            &operator.run(&["plugin", "install", &registry.address("0.1.0")]).failed(),
            &["no such plugin or tag"],
        );
        let installed = operator.run(&["plugin", "install", &registry.address("1.0.0"), "--json"]).json();
        assert_eq!(installed["source"], json!({ "reference": registry.address("1.0.0"), "digest": digest }));
        assert_has(&operator.run(&["plugin", "update"]).ok().stdout, &["up to date"]);

        registry.publish(&author, &release("1.2.0", ""), "1.2.0", &[]).ok();
        assert_has(&operator.run(&["plugin", "update"]).ok().stdout, &["1.0.0 → 1.2.0", "no other grants"]);
        registry.publish(&author, &release("1.10.0", "allow: { llm: true }"), "1.10.0", &[]).ok();
        assert_has(&operator.run(&["plugin", "update"]).failed(), &["now also asks for llm", "pass --yes"]);
        assert_eq!(serving(&operator), "By 1.2.0.");
        let updated = operator.run(&["plugin", "update", "mine", "--yes", "--verbose"]).ok();
        assert_has(&updated.stdout, &["allow: { llm: true }"]);
        assert_lacks(&(updated.stdout + &updated.stderr), &Vec::from_iter(registry.password.as_deref()));
        assert_eq!(serving(&operator), "By 1.10.0.");

        operator.run(&["plugin", "rollback", "mine"]).ok();
        assert_eq!(serving(&operator), "By 1.2.0.");
        assert_has(&operator.run(&["plugin", "update", "--yes"]).ok().stdout, &["1.2.0 → 1.10.0"]);
        let strict = release("2.0.0", "allow: { llm: true }, settings: { required: ['team'] }");
        registry.publish(&registry.account(), &strict, "2.0.0", &[]).ok();
        assert_has(&operator.run(&["plugin", "update"]).failed(), &["team", "pass --yes"]);
        registry.oras(&operator, &["pull", &registry.address("1.10.0")[6..]]);
        assert_eq!(operator.read("mine.js"), author.read("draft.js"));
    }
}

#[test]
#[ignore = "needs docker-registry and oras: tests/run --all"]
fn a_component_has_the_layout_of_wkg_in_both_directions() {
    let (registry, home) = (Registry::start(false), Home::with(&turns(1..=6)));
    let (component, address) =
        (std::fs::read(repo("host/app/plugins/registry/bundled/extractive.wasm")).unwrap(), registry.address("1.0.0"));
    home.write("draft.wasm", &component);
    let publish = || home.run(&["plugin", "publish", "draft.wasm", &address, "--json"]).json();
    assert_eq!(publish(), publish());
    let fetch =
        |what| serde_json::from_str::<Value>(&registry.oras(&home, &["manifest", what, &address[6..]])).unwrap();
    let (manifest, config) = (fetch("fetch"), fetch("fetch-config"));
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_eq!(config["layerDigests"], json!([manifest["layers"][0]["digest"]]));
    assert_eq!(config["component"]["exports"], json!(["recap:compaction/compaction-provider@1.0.0"]));
    registry.oras(&home, &["pull", &address[6..]]);
    assert!(std::fs::read(home.path("mine.wasm")).unwrap() == component);

    let other = registry.address("by-oras");
    registry.oras(&home, &["push", &other[6..], "draft.wasm:application/wasm"]);
    home.run(&["plugin", "install", &other]).ok();
    assert_has(&serving(&home), &["@u1"]);
}

#[test]
#[ignore = "needs docker-registry and oras: tests/run --all"]
fn a_moved_tag_a_changed_blob_and_a_registry_that_is_down_leave_the_plugin_serving() {
    let mut registry = Registry::start(false);
    let [author, operator, follower] = [(); 3].map(|()| registry.account());
    for (home, tag) in [(&operator, "1.0.0"), (&follower, "latest")] {
        registry.publish(&author, &release("1.0.0", ""), tag, &[]).ok();
        home.run(&["plugin", "install", &registry.address(tag)]).ok();
    }
    let fails = |home: &Home, args: &[&str], cause: &str| {
        assert_has(&home.run(&[&["plugin"], args].concat()).failed(), &[cause]);
        assert_eq!(serving(home), "By 1.0.0.");
    };
    let other = release("1.0.0", "").replace("By ", "Not ");
    assert_has(&registry.publish(&author, &other, "1.0.0", &[]).failed(), &["already published", "--force"]);
    let moved = registry.publish(&author, &other, "1.0.0", &["--force", "--json"]).json();
    registry.publish(&author, &other, "latest", &[]).ok();
    fails(&operator, &["update", "--yes"], "the tag has moved");
    fails(&operator, &["install", &registry.address("1.0.0")], "the tag has moved");
    fails(&follower, &["update", "--yes"], "the tag has moved");
    operator.run(&["plugin", "install", &format!("{}@{}", registry.address("1.0.0"), text(&moved["digest"]))]).ok();
    assert_eq!(serving(&operator), "Not 1.0.0.");
    operator.run(&["plugin", "rollback", "mine"]).ok();

    let next = release("2.0.0", "");
    let published = registry.publish(&author, &next, "2.0.0", &["--json"]).json();
    registry.publish(&author, &next, "latest", &[]).ok();
    follower.run(&["plugin", "update"]).ok();
    assert_eq!(serving(&follower), "By 2.0.0.");
    let hash = text(&published["sha256"]);
    let blob = format!("data/docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
    registry.storage.write(&blob, next.replace("By", "No"));
    fails(&operator, &["update"], "the registry's file was changed");

    registry.running.signal(rustix::process::Signal::KILL).end();
    fails(&operator, &["update"], "cannot reach 127.0.0.1");
}
