//! opencode's server, on the session that last reached the model.

use std::net::{TcpListener, TcpStream};

use super::*;

pub struct Opencode {
    address: String,
    session: String,
    _process: Running,
}

impl Opencode {
    pub fn serve(client: &Client) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let flags = ["serve", "--hostname", "127.0.0.1", "--port", &address.port().to_string()];
        let mut process = Running::start(&mut client.command("opencode", &flags));
        process.wait_for(&["listening"]);
        wait_until("opencode listens", || TcpStream::connect(address).is_ok());
        let session = client.model.service.last_hit().unwrap().headers["x-session-id"].to_str().unwrap().to_owned();
        Self { address: address.to_string(), session, _process: process }
    }

    pub fn compact(&self) -> TcpStream {
        self.post("summarize", &json!({ "providerID": "mock", "modelID": "m" }))
    }

    pub fn post(&self, action: &str, body: &Value) -> TcpStream {
        let body = body.to_string();
        let headers = format!("content-type: application/json\r\ncontent-length: {}\r\n", body.len());
        server::send(&self.address, &format!("POST /session/{}/{action}", self.session), &headers, &body)
    }
}
