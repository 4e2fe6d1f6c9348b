//! What the state directory offers someone on SSH or the console.

use std::io;
use std::path::Path;

pub fn install_binary(_state_dir: &Path) -> io::Result<()> {
    Ok(())
}

/// Called when the diagnosis changes, and once a minute.
pub fn write_report(_state_dir: &Path, _text: &str, _json: &str) -> io::Result<()> {
    Ok(())
}
