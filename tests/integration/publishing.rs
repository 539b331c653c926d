//! Installing and updating from a registry that misbehaves. `peers::publishing` has a real one.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use recap_sandbox::sha256;

use crate::support::*;

/// A provider whose summary is its version. `more` goes into its manifest.
pub fn release(version: &str, more: &str) -> String {
    format!(
        "export const manifest = {{ version: '{version}', {more} }}; export const summarize = () => 'By {version}.';"
    )
}

pub fn serving(home: &Home) -> String {
    body(&home.summary(&["--provider", "mine", "--dry-run"])).into()
}

fn endless(status: StatusCode) -> Response {
    let chunks = futures_util::stream::repeat(Ok::<_, String>(Bytes::from(vec![b' '; 1 << 20])));
    (status, Body::from_stream(chunks)).into_response()
}

fn manifest(script: &str, size: usize, media_type: &str) -> Response {
    let layer =
        json!({ "mediaType": media_type, "size": size, "digest": format!("sha256:{}", sha256(script.as_bytes())) });
    json!({ "schemaVersion": 2, "config": layer, "layers": [layer] }).to_string().into_response()
}

const SCRIPT: &str = "application/vnd.recap.script.javascript.v1";
type Fault = (&'static str, fn() -> Response);

#[test]
fn a_bad_answer_gets_a_clear_error_and_leaves_the_installed_version_serving() {
    let fault: Arc<Mutex<Option<Fault>>> = Arc::default();
    let registry = MockService::start({
        let fault = fault.clone();
        move |hit| {
            let fault = *fault.lock().unwrap();
            let script = release(if fault.is_some() { "2.0.0" } else { "1.0.0" }, "");
            match fault {
                Some((path, answer)) if hit.path.contains(path) => answer(),
                _ if hit.path.contains("/tags/") => r#"{ "name": "mine", "tags": ["1.0.0", "2.0.0"] }"#.into_response(),
                _ if hit.path.contains("/manifests/") => manifest(&script, script.len(), SCRIPT),
                _ => script.into_response(),
            }
        }
    });
    let home = Home::with(&turns(1..=6));
    home.run(&["plugin", "install", &format!("oci://{}/mine:1.0.0", registry.address)]).ok();
    let cases: [(Fault, &str); 11] = [
        (("/blobs/", || release("6.6.6", "").into_response()), "the registry's file was changed"),
        (("/blobs/", || "export".into_response()), "the download ended after 6"),
        (("/blobs/", || endless(StatusCode::OK)), "goes on past its stated"),
        (("/blobs/", || endless(StatusCode::BAD_GATEWAY)), "goes on past any size"),
        (("/blobs/", || Redirect::temporary("http://blobs.invalid/?signed").into_response()), "only on loopback"),
        (("/manifests/", || endless(StatusCode::OK)), "goes on past any size"),
        (("/manifests/", || manifest("", 1 << 40, SCRIPT)), "over the limit of 128 MiB"),
        (("/manifests/", || manifest("", 9, "application/vnd.oci.image.layer.v1.tar")), "it is no plugin"),
        (("/manifests/", || "<html>".into_response()), "did not answer as a registry does"),
        (("/tags/", || endless(StatusCode::OK)), "goes on past any size"),
        (("/v2/", || (StatusCode::SERVICE_UNAVAILABLE, "Back soon").into_response()), "answered 503: Back soon"),
    ];
    for (next, cause) in cases {
        *fault.lock().unwrap() = Some(next);
        let said = home.run(&["plugin", "update"]).failed();
        assert_has(&said, &["mine stays as it is", cause]);
        assert_lacks(&said, &["signed"]);
        assert_eq!(serving(&home), "By 1.0.0.");
    }
    *fault.lock().unwrap() = Some(("/nothing", || "".into_response()));
    home.set("recap.plugins.mine.sha256", sha256(release("1.0.0", "").as_bytes()));
    assert_has(&home.run(&["plugin", "update"]).failed(), &["recap.plugins.mine.sha256 pins it"]);
    // The installed version is then refused, so the two cannot be compared.
    home.set("recap.plugins.mine.sha256", sha256(release("2.0.0", "").as_bytes()));
    assert_has(&home.run(&["plugin", "update"]).failed(), &["unknown → 2.0.0", "pass --yes"]);
    home.set("recap.plugins.mine", json!({})).run(&["plugin", "update"]).ok();
    assert_eq!(serving(&home), "By 2.0.0.");
}

#[test]
fn a_registry_that_asks_for_a_token_gets_one_with_the_login_of_a_credential_helper() {
    let tokens = MockService::start(|_| r#"{ "token": "granted" }"#);
    let challenge = format!(r#"Bearer realm="{}",service="mock""#, tokens.url("/token"));
    let registry = MockService::start(move |hit| {
        let script = release("1.0.0", "");
        match hit.headers.get("authorization").is_some_and(|it| it == "Bearer granted") {
            false => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge.clone())]).into_response(),
            true if hit.path.contains("/manifests/") => manifest(&script, script.len(), SCRIPT),
            true => script.into_response(),
        }
    });
    let home = Home::with(&turns(1..=6));
    home.write(".docker/config.json", r#"{ "credsStore": "mock" }"#);
    let helper = "#!/bin/sh\nread -r host\necho '{ \"Username\": \"me\", \"Secret\": \"word\" }'";
    succeed(Command::new("chmod").arg("+x").arg(home.write("bin/docker-credential-mock", helper)));
    let mut install = home.command(&["plugin", "install", &format!("oci://{}/mine:1.0.0", registry.address)]);
    install.env("PATH", home.path("bin")).finish().ok();
    assert_eq!(serving(&home), "By 1.0.0.");
    let login = format!("Basic {}", BASE64_STANDARD.encode("me:word"));
    assert_eq!(tokens.last_hit().unwrap().headers["authorization"], login);
}

#[test]
fn publish_replaces_nothing_that_it_cannot_see_and_needs_a_usable_name() {
    let answers: [fn() -> Response; 2] = [
        || StatusCode::SERVICE_UNAVAILABLE.into_response(),
        || manifest("", 9, "application/vnd.oci.image.layer.v1.tar"),
    ];
    for answer in answers {
        let (home, registry) = (Home::new(), MockService::start(move |_| answer()));
        home.write("mine.js", release("1.0.0", ""));
        let publish = |name| {
            home.run(&["plugin", "publish", "mine.js", &format!("oci://{}/{name}:1.0.0", registry.address)]).failed()
        };
        assert_has(&publish("mine"), &["cannot tell what it would replace"]);
        assert_has(&publish("hybrid"), &["reserved"]);
        assert!(registry.hits().iter().all(|hit| hit.method == "GET"));
    }
}

#[test]
fn install_says_that_it_goes_back_a_version_and_what_grants_are_new() {
    let home = Home::with(&turns(1..=6));
    home.write("mine-1.0.0.js", release("1.0.0", "homepage: 'https://mine.example/', license: 'MIT'"));
    home.write("mine-0.9.0.js", release("0.9.0", "allow: { http: [{ url: 'https://api.invalid/v1/' }] }"));
    assert_has(&home.run(&["plugin", "install", "mine-1.0.0.js"]).failed(), &["--id NAME"]);
    assert_has(&home.run(&["plugin", "install", "localhost:1/mine:1.0.0"]).failed(), &["starts with oci://"]);
    let install = |file| home.run(&["plugin", "install", file, "--id", "mine"]).ok().stdout;
    let first = install("mine-1.0.0.js");
    assert_has(&first, &["Homepage  https://mine.example/", "Licence   MIT"]);
    assert_lacks(&first, &["→"]);
    let second = install("mine-0.9.0.js");
    assert_has(&second, &["1.0.0 → 0.9.0, which is a downgrade", "now also asks for http to https://api.invalid/v1/"]);
    assert_has(&home.run(&["plugin", "update", "mine"]).failed(), &["not installed from a registry"]);
}

#[test]
fn a_manifest_can_ask_for_a_newer_recap() {
    let cases = [
        ("minRecapVersion: '99.0.0', allow: 'of a later shape'", Some("it needs recap 99.0.0 or newer")),
        ("minRecapVersion: 'soon'", Some("minRecapVersion must be a version")),
        ("homepage: 'javascript:go()'", Some("homepage must start with https://")),
        (concat!("minRecapVersion: '", env!("CARGO_PKG_VERSION"), "'"), None),
    ];
    for (keys, refusal) in cases {
        let home = Home::new();
        home.write("mine.js", release("1.0.0", keys));
        let installed = home.run(&["plugin", "install", "mine.js"]);
        match refusal {
            Some(cause) => assert_has(&installed.failed(), &[cause]),
            None => assert_eq!(installed.ok().stderr, ""),
        }
    }
}
