//! A CNI plugin that makes exactly the system calls of the script on its stdin.

mod step;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, raise};
use step::Step;

/// Below any socket buffer, so that one thread can play both ends.
const LARGEST_PIECE: usize = 64 * 1024;

struct Connection {
    /// A file, because a socket would use `send` and `recv`, where Go uses `write` and `read`.
    plugin: File,
    daemon: Option<UnixStream>,
}

#[derive(Default)]
struct Plugin {
    listener: Option<UnixListener>,
    connections: HashMap<u8, Connection>,
}

fn main() -> Result<()> {
    let script: Vec<Step> = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let mut plugin = Plugin::default();
    // Each step has a thread of its own, as Go moves work between threads.
    for step in script {
        std::thread::scope(|scope| scope.spawn(|| plugin.take(step)).join().expect("no panic"))?;
    }
    Ok(())
}

impl Plugin {
    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Listen(path) => {
                fs::create_dir_all(Path::new(&path).parent().context("a directory")?)?;
                let _ = fs::remove_file(&path);
                self.listener = Some(UnixListener::bind(path)?);
            }
            Step::Unlisten => self.listener = None,
            Step::Connect(number, path) => {
                if let Ok(stream) = UnixStream::connect(path) {
                    stream.set_nonblocking(true)?;
                    let daemon = Some(self.listener.as_ref().context("a listener")?.accept()?.0);
                    let plugin = File::from(OwnedFd::from(stream));
                    self.connections.insert(number, Connection { plugin, daemon });
                }
            }
            Step::Send { on, text, piece } => self.connection(on)?.send(text.as_bytes(), piece)?,
            Step::Receive { on, text, piece } => {
                let Connection { plugin, daemon } = self.connection(on)?;
                for piece in text.as_bytes().chunks(piece.min(LARGEST_PIECE)) {
                    daemon.as_ref().context("a daemon")?.write_all(piece)?;
                    plugin.read_exact(&mut vec![0; piece.len()])?;
                }
            }
            Step::ReadNothing(on) => {
                let outcome = self.connection(on)?.plugin.read(&mut [0; 4096]);
                ensure!(outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock));
            }
            Step::HangUp(on) => {
                let connection = self.connection(on)?;
                connection.daemon = None;
                ensure!(connection.plugin.read(&mut [0; 4096])? == 0);
            }
            Step::Close(number) => drop(self.connections.remove(&number)),
            Step::UseFile(text) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(text.as_bytes())?;
                file.rewind()?;
                io::read_to_string(file)?;
            }
            Step::Stdout { text, piece } => {
                for piece in text.as_bytes().chunks(piece) {
                    ensure!(nix::unistd::write(io::stdout(), piece)? == piece.len());
                }
            }
            Step::Stderr(text) => io::stderr().write_all(text.as_bytes())?,
            Step::WaitFor(path) => {
                while !Path::new(&path).exists() {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
            Step::Raise(signal) => raise(Signal::try_from(signal)?)?,
            Step::Exit(code) => std::process::exit(code),
        }
        Ok(())
    }

    fn connection(&mut self, number: u8) -> Result<&mut Connection> {
        self.connections.get_mut(&number).context("no such connection")
    }
}

impl Connection {
    /// A piece that is larger than the socket's buffer makes for partial writes.
    fn send(&mut self, mut text: &[u8], piece: usize) -> Result<()> {
        while !text.is_empty() {
            let written = self.plugin.write(&text[..piece.min(text.len())])?;
            self.daemon.as_ref().context("a daemon")?.read_exact(&mut vec![0; written])?;
            text = &text[written..];
        }
        Ok(())
    }
}
