//! `recap serve` on a free port, and plain HTTP to it, so that a test controls every byte.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

pub struct Server {
    pub running: Running,
    pub address: String,
    pub token: String,
}

impl Server {
    pub fn start(home: &Home, args: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", home, args)
    }

    pub fn start_at(address: &str, home: &Home, args: &[&str]) -> Self {
        Self::of(Running::start(&mut home.command(&[&["serve", "--listen", address], args].concat())), home)
    }

    pub fn of(mut running: Running, home: &Home) -> Self {
        let said = running.wait_for(&["listening on http://", " with the token"]);
        let address = said.split("http://").nth(1).unwrap().split(' ').next().unwrap().into();
        Self { running, address, token: home.read(".recap/token").trim().into() }
    }

    pub fn stop(&mut self) {
        self.running.signal(rustix::process::Signal::TERM).end().ok();
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sends a request and leaves its answer unread.
    pub fn begin(&self, route: &str, body: &str) -> TcpStream {
        send(
            &self.address,
            route,
            &format!("authorization: Bearer {}\r\ncontent-length: {}\r\n", self.token, body.len()),
            body,
        )
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        json_answer(self.begin(&format!("POST {path}"), &body.to_string()))
    }

    pub fn post_as(&self, token: &str, path: &str, body: &Value) -> (u16, Value) {
        let body = body.to_string();
        let headers = format!("authorization: Bearer {token}\r\ncontent-length: {}\r\n", body.len());
        json_answer(send(&self.address, &format!("POST {path}"), &headers, &body))
    }

    pub fn get(&self, path: &str) -> String {
        let (status, body) = answer(self.begin(&format!("GET {path}"), ""));
        assert_eq!(status, 200, "{body}");
        body
    }
}

pub fn send(address: &str, route: &str, headers: &str, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .write_all(
            format!("{route} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n{headers}\r\n{body}").as_bytes(),
        )
        .unwrap();
    stream
}

pub fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut response = String::new();
    // A server that leaves a body unread may reset the connection after its answer.
    let _ = stream.read_to_string(&mut response);
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

pub fn json_answer(stream: TcpStream) -> (u16, Value) {
    let (status, body) = answer(stream);
    (status, serde_json::from_str(&body).unwrap())
}
