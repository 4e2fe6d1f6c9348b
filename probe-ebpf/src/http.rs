//! Picks request lines, status codes and error replies out of a connection's bytes.
//!
//! Requests carry the runtime's whole environment and good replies carry tokens, so a line is
//! gathered here, however it was split, and leaves the kernel only once it is known to be one.

use crate::abi::{REQUEST_LIMIT, STATUS_LENGTH, TEXT_LIMIT, flag, kind};
use crate::call::{Bytes, Event};
use crate::kernel::{self, at_most, opaque};

/// `OPTIONS` and its space.
const METHOD_LIMIT: usize = 8;

#[repr(C)]
pub struct Connection {
    /// As `Task::file` gives it; zero in a free slot.
    pub file: u64,
    pub descriptor: u32,
    requests: u32,
    replies: u32,
    /// The latest reply is an error, of which `room` more bytes are wanted.
    failed: u32,
    /// The peer has sent something, whether HTTP or not.
    heard: bool,
    room: usize,
    status: Line<16>,
    request: Line<REQUEST_LIMIT>,
}

#[repr(C)]
struct Line<const N: usize> {
    filled: usize,
    bytes: [u8; N],
}

enum Found {
    Whole(usize),
    Part,
    Nothing,
}

impl<const N: usize> Line<N> {
    /// Fills the line up to `length`, and gives the number of bytes taken.
    #[inline(always)]
    fn extend(&mut self, text: Bytes, length: usize) -> usize {
        let filled = self.filled;
        let taken = text.length.min(length.saturating_sub(filled));
        // SAFETY: a line lies in the map of calls, and `filled + taken` is at most `length`.
        let copied = unsafe {
            let end = self.bytes.as_mut_ptr().add(at_most::<N>(filled));
            kernel::copy_user(end, at_most::<N>(taken), text.address)
        };
        self.filled = if copied { filled + taken } else { 0 };
        taken
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<u8> {
        if index < opaque(&self.filled) { self.bytes.get(index).map(opaque) } else { None }
    }

    /// The length of `METHOD /path`, without the query.
    #[inline(always)]
    fn request(&self) -> Found {
        let mut path = 0;
        for index in 0..METHOD_LIMIT {
            match self.get(index) {
                None => return Found::Part,
                Some(b'A'..=b'Z') => {}
                Some(b' ') if index >= 3 => {
                    path = index + 1;
                    break;
                }
                Some(_) => return Found::Nothing,
            }
        }
        match self.get(path) {
            None => return Found::Part,
            Some(b'/') => {}
            Some(_) => return Found::Nothing,
        }
        for index in path..N {
            match self.get(index) {
                None => return Found::Part,
                Some(..=b' ' | b'?') => return Found::Whole(index),
                Some(_) => {}
            }
        }
        Found::Whole(N)
    }

    /// The code in `HTTP/1.1 200`.
    #[inline(always)]
    fn status(&self) -> Found {
        const SHAPE: &[u8; STATUS_LENGTH] = b"HTTP/1.# ###";
        let mut code = 0;
        for (index, &expected) in SHAPE.iter().enumerate() {
            match self.get(index) {
                None => return Found::Part,
                Some(digit @ b'0'..=b'9') if expected == b'#' => {
                    code = code * 10 + usize::from(digit - b'0');
                }
                Some(byte) if byte == expected && expected != b'#' => code = 0,
                Some(_) => return Found::Nothing,
            }
        }
        Found::Whole(code)
    }
}

impl Connection {
    #[inline(always)]
    pub fn open(&mut self, descriptor: u32, file: u64) {
        (self.file, self.descriptor) = (file, descriptor);
        (self.requests, self.replies, self.failed, self.heard) = (0, 0, 0, false);
        (self.request.filled, self.status.filled) = (0, 0);
    }

    #[inline(always)]
    pub fn closed(&mut self, event: &mut Event, flags: &mut u16) {
        if !self.heard || self.requests > self.replies {
            event.send(kind::CLOSED, 0, 0, flags);
        }
    }

    #[inline(always)]
    pub fn wrote(&mut self, text: Bytes, event: &mut Event, flags: &mut u16) {
        // Until the reply comes, all that is written is headers and body.
        if self.requests > self.replies {
            return;
        }
        self.request.extend(text, REQUEST_LIMIT);
        match self.request.request() {
            Found::Part => return,
            Found::Nothing => {}
            Found::Whole(length) => {
                self.requests += 1;
                if length == REQUEST_LIMIT {
                    *flags |= flag::CUT;
                }
                let line = self.request.bytes.as_ptr() as u64;
                kernel::kernel_bytes(&mut event.payload[..REQUEST_LIMIT], line);
                event.send(kind::REQUEST, 0, length, flags);
            }
        }
        self.request.filled = 0;
    }

    #[inline(always)]
    pub fn read(&mut self, mut text: Bytes, event: &mut Event, flags: &mut u16) {
        self.heard = true;
        let taken = self.status.extend(text, STATUS_LENGTH);
        match self.status.status() {
            Found::Part => {}
            Found::Nothing => self.status.filled = 0,
            Found::Whole(code) => {
                (self.status.filled, self.failed) = (0, 0);
                // One thread can read the first reply before another returns from its write.
                if self.replies < self.requests.max(1) {
                    self.replies += 1;
                    let sent = event.send(kind::STATUS, code as i32, 0, flags);
                    (self.failed, self.room) = (u32::from(sent && code >= 400), TEXT_LIMIT);
                }
                text = Bytes { address: text.address + taken as u64, length: text.length - taken };
            }
        }
        if self.failed != 0 {
            event.send_text(kind::REPLY, text, &mut self.room, flags);
        }
    }
}
