//! HTTP over a Unix socket with the system calls of Go's client: non-blocking `read` and `write` of 4 KiB, from
//! more than one thread.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const BUFFER: usize = 4096;

pub struct Response {
    pub status: u16,
    pub body: String,
}

/// Posts `body`. The error has Go's wording.
pub fn post(socket: &str, path: &str, body: &str) -> Result<Response, String> {
    let failed = |reason: String| {
        format!("failed to send CNI request: Post \"http://dummy{path}\": {reason}")
    };
    let stream = UnixStream::connect(socket).map_err(|error| {
        let errno = nix::errno::Errno::from_raw(error.raw_os_error().unwrap_or_default());
        failed(format!("dial unix {socket}: connect: {}", errno.desc().to_lowercase()))
    })?;
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: dummy\r\nUser-Agent: Go-http-client/1.1\r\nContent-Length: {}\r\n\
         Content-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n{body}",
        body.len()
    );
    exchange(stream, request.as_bytes()).ok().flatten().ok_or_else(|| failed("EOF".to_owned()))
}

fn exchange(stream: UnixStream, request: &[u8]) -> io::Result<Option<Response>> {
    stream.set_nonblocking(true)?;
    // A socket would use send and recv.
    let socket = File::from(OwnedFd::from(stream));
    std::thread::scope(|scope| scope.spawn(|| send(&socket, request)).join().expect("no panic"))?;
    let (mut reply, mut buffer) = (Vec::new(), [0; BUFFER]);
    loop {
        let length = when_ready(&socket, PollFlags::POLLIN, || (&socket).read(&mut buffer))?;
        reply.extend_from_slice(&buffer[..length]);
        let response = parse(&reply, length == 0);
        if response.is_some() || length == 0 {
            return Ok(response);
        }
    }
}

fn send(mut socket: &File, request: &[u8]) -> io::Result<()> {
    // Go's reader starts first, and finds nothing.
    let _ = socket.read(&mut [0; BUFFER]);
    let (buffered, rest) = request.split_at(request.len().min(BUFFER));
    for mut part in [buffered, rest] {
        while !part.is_empty() {
            part = &part[when_ready(socket, PollFlags::POLLOUT, || (&*socket).write(part))?..];
        }
    }
    Ok(())
}

fn when_ready(
    socket: &File,
    event: PollFlags,
    mut call: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        poll(&mut [PollFd::new(socket.as_fd(), event)], PollTimeout::NONE)?;
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
    }
}

fn parse(reply: &[u8], closed: bool) -> Option<Response> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = head.parse(reply).ok()? else { return None };
    let body = match crate::server::content_length(head.headers) {
        Some(length) => reply.get(start..start + length)?.to_vec(),
        None if !closed => return None,
        None if head.headers.iter().any(|header| header.value == b"chunked") => {
            join_chunks(&reply[start..])?
        }
        None => reply[start..].to_vec(),
    };
    Some(Response { status: head.code?, body: String::from_utf8_lossy(&body).into_owned() })
}

fn join_chunks(mut chunks: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    while let httparse::Status::Complete((start, size @ 1..)) =
        httparse::parse_chunk_size(chunks).ok()?
    {
        let end = start + usize::try_from(size).ok()?;
        body.extend_from_slice(chunks.get(start..end)?);
        chunks = chunks.get(end + 2..)?;
    }
    Some(body)
}
