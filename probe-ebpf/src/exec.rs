//! Decides whether an exec is a CNI call. Tail calls stand in for a long loop, which the
//! verifiers of older kernels cannot follow.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{PerCpuArray, ProgramArray};
use aya_ebpf::programs::RawTracePointContext;

use crate::abi::{ARGS_LIMIT, Setting, Stage, flag, kind};
use crate::call::{Call, Event};
use crate::kernel::{self, Task, at_most, opaque, setting};

const VARIABLES_PER_ROUND: usize = 256;
/// The kernel allows 32 tail calls.
const ROUNDS: u64 = 30;
const FILE_LIMIT: usize = 256;
const PATH_LIMIT: usize = 512;
const VALUE_LIMIT: usize = 256;

#[map]
static STAGES: ProgramArray = ProgramArray::with_max_entries(2, 0);
#[map]
static CANDIDATE: PerCpuArray<Candidate> = PerCpuArray::with_max_entries(1, 0);

/// Where the values of the CNI variables are in the process's memory; zero where unset.
struct Variables {
    command: u64,
    container: u64,
    args: u64,
    path: u64,
}

#[repr(C)]
struct Candidate {
    next: u64,
    end: u64,
    round: u64,
    /// `next` is inside a variable that was too long for one read.
    midway: u64,
    variables: Variables,
    last_slash: usize,
    matched: usize,
    file: [u8; FILE_LIMIT],
    path: [u8; PATH_LIMIT],
    event: Event,
}

#[inline(always)]
fn candidate() -> Option<&'static mut Candidate> {
    // SAFETY: the value belongs to this CPU, where the kernel never runs a program within itself.
    Some(unsafe { &mut *CANDIDATE.get_ptr_mut(0)? })
}

#[inline(always)]
fn go_to(stage: Stage, context: &RawTracePointContext) {
    // SAFETY: nothing on the stack needs dropping.
    unsafe { STAGES.tail_call(context, stage as u32) };
}

/// Compares by words: a branch for each byte would be too much for the verifier.
#[inline(always)]
fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    // SAFETY: every caller's text is longer than its prefix, which has 4 to 16 bytes.
    let word = |bytes: &[u8], at| unsafe { bytes.as_ptr().add(at).cast::<u32>().read_unaligned() };
    let difference = |at: usize| {
        let at = at.min(prefix.len() - 4);
        word(text, at) ^ word(prefix, at)
    };
    difference(0) | difference(4) | difference(8) | difference(12) == 0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn podsonde_exec(context: RawTracePointContext) -> i32 {
    let task = Task::current();
    // A wrapper that execs the real plugin stays one call.
    if context.uid() == 0
        && task.net_namespace() == setting(Setting::NetNamespace)
        && Call::current().is_none()
        && let Some(candidate) = candidate()
    {
        (candidate.next, candidate.end) = task.environment();
        let Variables { command, container, args, path } = &mut candidate.variables;
        for place in [command, container, args, path, &mut candidate.round, &mut candidate.midway] {
            kernel::clear(place);
        }
        go_to(Stage::Scan, &context);
    }
    0
}

#[raw_tracepoint]
fn podsonde_scan(context: RawTracePointContext) -> i32 {
    let Some(candidate) = candidate() else { return 0 };
    for _ in 0..VARIABLES_PER_ROUND {
        if !candidate.scan_variable() {
            break;
        }
    }
    candidate.round += 1;
    if candidate.next < candidate.end && candidate.round < ROUNDS {
        go_to(Stage::Scan, &context);
    } else if candidate.variables.command != 0 {
        go_to(Stage::Admit, &context);
    }
    0
}

#[raw_tracepoint]
fn podsonde_admit(context: RawTracePointContext) -> i32 {
    let Some(candidate) = candidate() else { return 0 };
    let file = kernel::member(context.arg(2), Setting::BinprmFilename);
    if candidate.is_plugin(file)
        && let Some(call) = Call::follow(Task::current())
        && !candidate.announce(file, &mut call.flags)
    {
        Call::forget();
    }
    0
}

impl Candidate {
    /// False at the end of the environment.
    #[inline(always)]
    fn scan_variable(&mut self) -> bool {
        let at = opaque(&self.next);
        if at >= opaque(&self.end) {
            return false;
        }
        let text = &mut self.event.payload;
        let length = kernel::user_string(text, at);
        if opaque(&self.midway) == 0 && starts_with(text, b"CNI_") {
            if starts_with(text, b"CNI_COMMAND=") {
                self.variables.command = at + 12;
            } else if starts_with(text, b"CNI_CONTAINERID=") {
                self.variables.container = at + 16;
            } else if starts_with(text, b"CNI_ARGS=") {
                self.variables.args = at + 9;
            } else if starts_with(text, b"CNI_PATH=") {
                self.variables.path = at + 9;
            }
        }
        // A full buffer ends in a NUL of the helper's own.
        self.midway = (length / text.len()) as u64;
        self.next = at + length as u64 - self.midway;
        true
    }

    #[inline(always)]
    fn is_plugin(&mut self, file: u64) -> bool {
        if kernel::kernel_string(&mut self.file, file) == 0
            || kernel::user_string(&mut self.path, self.variables.path) == 0
        {
            return false;
        }
        kernel::user_string(&mut self.event.payload[..VALUE_LIMIT], self.variables.command);
        if starts_with(&self.event.payload, b"VERSION\0") {
            if setting(Setting::ShowVersions) == 0 {
                return false;
            }
            // libcni asks for versions with this in place of a search path.
            if starts_with(&self.path, b"dummy\0") {
                return true;
            }
        }
        self.file_is_in_path()
    }

    /// Allows for doubled and trailing slashes in `CNI_PATH`, which runtimes clean from the file.
    #[inline(always)]
    fn file_is_in_path(&mut self) -> bool {
        const MISMATCH: usize = FILE_LIMIT - 1;
        self.last_slash = 0;
        for index in 0..FILE_LIMIT {
            match opaque(&self.file[index]) {
                0 => break,
                b'/' => self.last_slash = index,
                _ => {}
            }
        }
        self.matched = 0;
        for index in 0..PATH_LIMIT - 1 {
            let matched = at_most::<MISMATCH>(opaque(&self.matched));
            let byte = opaque(&self.path[index]);
            if byte == b':' || byte == 0 {
                let directory = opaque(&self.last_slash);
                if directory != 0 && matched.wrapping_sub(directory) <= 1 {
                    return true;
                }
                if byte == 0 {
                    break;
                }
                self.matched = 0;
            } else if byte != b'/' || opaque(&self.path[index + 1]) != b'/' {
                self.matched = if self.file[matched] == byte { matched + 1 } else { MISMATCH };
            }
        }
        false
    }

    #[inline(always)]
    fn announce(&mut self, file: u64, flags: &mut u16) -> bool {
        if self.next < self.end {
            *flags |= flag::CUT;
        }
        let mut length = kernel::kernel_string(&mut self.event.payload[..FILE_LIMIT], file);
        length = self.append::<VALUE_LIMIT>(length, self.variables.command, flags);
        length = self.append::<VALUE_LIMIT>(length, self.variables.container, flags);
        length = self.append::<ARGS_LIMIT>(length, self.variables.args, flags);
        self.event.send(kind::START, Task::current().parent_pid(), length, flags)
    }

    /// Adds a string to the payload, and gives the payload's new length.
    #[inline(always)]
    fn append<const LIMIT: usize>(&mut self, at: usize, string: u64, flags: &mut u16) -> usize {
        let at = at_most::<{ FILE_LIMIT + 2 * VALUE_LIMIT }>(at);
        let room = &mut self.event.payload[at..at + LIMIT];
        // The helper zeroes the room on a fault, so an unset variable reads as empty.
        let length = kernel::user_string(room, string).max(1);
        if length == LIMIT {
            *flags |= flag::CUT;
        }
        at + length
    }
}
