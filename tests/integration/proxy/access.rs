//! Who may use the proxy, and where recap's token goes.

use super::*;

#[test]
fn on_loopback_a_program_needs_no_token_and_a_web_page_does() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
    let server = before(&upstream, &home, &[]);
    let cases = [
        (("host", "localhost:7327"), 200),
        (("host", "[::1]:7327"), 200),
        (("origin", "http://localhost:3000"), 200),
        (("host", "rebound.example:7327"), 403),
        (("host", "127.0.0.1.example"), 403),
        (("origin", "https://site.example"), 403),
        (("origin", "null"), 403),
        (("sec-fetch-site", "cross-site"), 403),
    ];
    for (header, status) in cases {
        let hits = upstream.hits().len();
        assert_eq!(request(&server, "GET /proxy/up/models", &[header, ("x-recap-token", "wrong")], "").status, status);
        assert_eq!(upstream.hits().len() - hits, usize::from(status == 200), "{header:?}");
        assert_eq!(
            request(&server, "GET /proxy/up/models", &[header, ("x-recap-token", &server.token)], "").status,
            200
        );
    }
}

#[test]
fn elsewhere_the_token_is_needed_and_never_goes_upstream() {
    let (home, upstream) = (Home::new(), MockService::start(|_| "ok"));
    let mut server = Server::start_at("0.0.0.0:0", &home, &["--proxy", &format!("up={}", upstream.url(""))]);
    server.address = server.address.replace("0.0.0.0", "127.0.0.1");
    let (token, bearer, key) = (server.token.as_str(), format!("Bearer {}", server.token), made_up_key());
    for header in [("x-recap-token", "wrong"), ("authorization", &bearer)] {
        let refused = post(&server, CHAT, &[header], &chat(1));
        assert!(refused.status == 401 && refused.body.contains("x-recap-token"), "{}", refused.body);
    }
    let headers = [("x-recap-token", token), ("authorization", &bearer), ("api-key", token), ("x-api-key", &key)];
    assert_eq!(post(&server, CHAT, &headers, &chat(1)).status, 200);
    assert_eq!(request(&server, &format!("GET /proxy/up/models?key={token}"), &headers, "").status, 400);
    let [hit] = &upstream.hits()[..] else { panic!("a refused request went on") };
    assert_lacks(&format!("{:?}", hit.headers), &[token, "x-recap"]);
    assert_eq!(hit.headers["x-api-key"], key);
}
