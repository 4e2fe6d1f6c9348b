//! Looks straight into a tracer's ring buffer, to see what left the kernel.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use podsonde_lab::Process;

const RING_TYPE: &str = "27";

/// The value of `field` in the kernel's description of each descriptor that has it.
pub fn descriptors_with(process: &Process, field: &str) -> Vec<(i32, String)> {
    let entries = fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).unwrap().flatten();
    let value = |entry: fs::DirEntry| {
        let info = fs::read_to_string(entry.path()).ok()?;
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some((entry.file_name().to_str()?.parse().ok()?, value.trim().to_owned()))
    };
    entries.filter_map(value).collect()
}

/// All that was ever put in the ring, which must not have wrapped. Reading does not erase it.
#[allow(unsafe_code, reason = "no crate here maps another process's ring")]
pub fn contents(trace: &Process) -> Vec<u8> {
    let maps = descriptors_with(trace, "map_type");
    let (ring, _) = maps.iter().find(|(_, kind)| kind == RING_TYPE).expect("a ring buffer");
    let sizes = descriptors_with(trace, "max_entries");
    let size: usize = sizes.iter().find(|(map, _)| map == ring).unwrap().1.parse().unwrap();
    // SAFETY: each result is checked before use, and only the mapped bytes are read.
    unsafe {
        let owned = |result: i64| {
            assert!(result >= 0, "{}", std::io::Error::last_os_error());
            OwnedFd::from_raw_fd(result as i32)
        };
        let process = owned(libc::syscall(libc::SYS_pidfd_open, trace.pid(), 0));
        let ring = owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), *ring, 0));
        // After the reader's page come the writer's position and the data.
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (anywhere, ring) = (std::ptr::null_mut(), ring.as_raw_fd());
        let mapped =
            libc::mmap(anywhere, page + size, libc::PROT_READ, libc::MAP_SHARED, ring, page as i64);
        assert_ne!(mapped, libc::MAP_FAILED);
        let written = mapped.cast::<usize>().read_volatile();
        assert!(written <= size, "the ring has wrapped");
        let bytes = std::slice::from_raw_parts(mapped.cast::<u8>().add(page), written).to_vec();
        libc::munmap(mapped, page + size);
        bytes
    }
}

/// The records without their headers, the kernel's and the tracer's, which hold only numbers.
pub fn payloads(mut ring: &[u8]) -> Vec<u8> {
    let mut payloads = Vec::new();
    while let Some(length) = ring.first_chunk().map(|length| u32::from_ne_bytes(*length) as usize) {
        payloads.extend_from_slice(&ring[8 + 24..8 + length]);
        ring = &ring[(8 + length).next_multiple_of(8)..];
    }
    payloads
}
