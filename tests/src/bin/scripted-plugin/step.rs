//! What the scripted plugin can be told to do. The tracer's tests compile this file too.

use serde::{Deserialize, Serialize};

/// Connections go by a number of the script's choosing. `piece` is the size of each system call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    /// Plays the daemon on this socket, so that the order of events is the script's.
    Listen(String),
    /// Stops listening, and leaves a stale socket.
    Unlisten,
    Connect(u8, String),
    Send {
        on: u8,
        text: String,
        piece: usize,
    },
    /// The daemon sends this, and the plugin reads it.
    Receive {
        on: u8,
        text: String,
        piece: usize,
    },
    /// A read that gets EAGAIN.
    ReadNothing(u8),
    /// The daemon closes the connection, and the plugin reads its end.
    HangUp(u8),
    Close(u8),
    /// Writes this to a new file, on the lowest free descriptor, and reads it back.
    UseFile(String),
    Stdout {
        text: String,
        piece: usize,
    },
    Stderr(String),
    /// Waits until this file exists.
    WaitFor(String),
    Raise(i32),
    Exit(i32),
}
