//! Plain HTTP from inside a sandbox.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::Sandbox;

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers.
    pub head: String,
    pub body: String,
}

impl Sandbox {
    /// Gets a URL such as `http://127.0.0.1:9747/metrics`.
    pub fn get(&self, url: &str) -> io::Result<Response> {
        self.request("GET", url, &[], b"")
    }

    /// `headers` are whole lines, such as `Authorization: Bearer x`.
    pub fn request(
        &self,
        method: &str,
        url: &str,
        headers: &[&str],
        body: &[u8],
    ) -> io::Result<Response> {
        let rest = url.strip_prefix("http://").expect("a plain HTTP URL");
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut stream = self.enter(|| TcpStream::connect(address))?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        // HTTP/1.0 keeps the reply unchunked and closes the connection after it.
        let head = format!("{method} /{path} HTTP/1.0\r\nHost: {address}\r\n{headers}");
        stream.write_all(
            &[format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat(),
        )?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        let reply = String::from_utf8_lossy(&reply);
        let parsed = reply.split_once("\r\n\r\n").and_then(|(head, body)| {
            let status = head.split(' ').nth(1)?.parse().ok()?;
            Some(Response { status, head: head.to_owned(), body: body.to_owned() })
        });
        parsed.ok_or_else(|| io::Error::other(format!("not an HTTP reply: {reply:?}")))
    }
}
