//! A call's `connect`, `read` and `write`: one handler, reached by fexit or by raw `sys_exit`.

use aya_ebpf::macros::{fexit, map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{FExitContext, RawTracePointContext};

use crate::abi::{SLOTS, Setting, flag, kind};
use crate::call::{Bytes, Call, Event};
use crate::kernel::{self, Task, at_most, member, setting};

const AF_UNIX: u16 = 1;
const SUN_PATH: usize = 108;
const EINTR: i64 = 4;
const EPIPE: i64 = 32;
const ECONNRESET: i64 = 104;
const ERESTARTSYS: i64 = 512;

/// One for each system call, since one fexit program can preempt another.
#[map]
static DRAFTS: PerCpuArray<Event> = PerCpuArray::with_max_entries(3, 0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Connect,
    Read,
    Write,
}

/// The three system calls have the same shape.
struct Syscall {
    operation: Operation,
    descriptor: u32,
    buffer: Bytes,
    result: i64,
}

#[raw_tracepoint(tracepoint = "sys_exit")]
fn podsonde_sys(context: RawTracePointContext) -> i32 {
    let Some(call) = Call::current() else { return 0 };
    let registers = context.arg(0);
    let operation = match u64::from(member::<u32>(registers, Setting::RegsNumber)) {
        number if number == setting(Setting::SysRead) => Operation::Read,
        number if number == setting(Setting::SysWrite) => Operation::Write,
        number if number == setting(Setting::SysConnect) => Operation::Connect,
        _ => return 0,
    };
    Syscall::from_registers(operation, registers, context.arg(1)).record(call);
    0
}

#[fexit]
fn podsonde_read(context: FExitContext) -> i32 {
    entry_point_returned(Operation::Read, &context)
}

#[fexit]
fn podsonde_write(context: FExitContext) -> i32 {
    entry_point_returned(Operation::Write, &context)
}

#[fexit]
fn podsonde_conn(context: FExitContext) -> i32 {
    entry_point_returned(Operation::Connect, &context)
}

/// On `__sys_connect`, for kernels whose BTF describes the entry point's weak stub.
#[fexit]
fn podsonde_conn2(context: FExitContext) -> i32 {
    if let Some(call) = Call::current() {
        let buffer = Bytes { address: context.arg(1), length: context.arg::<u32>(2) as usize };
        let (descriptor, result) = (context.arg(0), context.arg::<i32>(3).into());
        Syscall { operation: Operation::Connect, descriptor, buffer, result }.record(call);
    }
    0
}

#[inline(always)]
fn entry_point_returned(operation: Operation, context: &FExitContext) -> i32 {
    if let Some(call) = Call::current() {
        Syscall::from_registers(operation, context.arg(0), context.arg(1)).record(call);
    }
    0
}

impl Syscall {
    #[inline(always)]
    fn from_registers(operation: Operation, registers: u64, result: i64) -> Self {
        let buffer = Bytes {
            address: member(registers, Setting::RegsSecond),
            length: member::<u32>(registers, Setting::RegsThird) as usize,
        };
        Self { operation, descriptor: member(registers, Setting::RegsFirst), buffer, result }
    }

    #[inline(always)]
    fn record(&self, call: &mut Call) {
        let Some(event) = DRAFTS.get_ptr_mut(self.operation as u32) else { return };
        // SAFETY: the value belongs to this CPU and this operation.
        let event = unsafe { &mut *event };
        let file = Task::current().file(self.descriptor);
        if file == 0 {
            return;
        }
        event.header.slot = self.slot() as u32;
        if self.operation == Operation::Connect {
            self.connected(file, call, event);
        } else {
            self.transferred(file, call, event);
        }
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        at_most::<{ SLOTS - 1 }>(self.descriptor as usize % SLOTS)
    }

    #[inline(always)]
    fn connected(&self, file: u64, call: &mut Call, event: &mut Event) {
        let Bytes { address, length } = self.buffer;
        let payload = event.payload.as_mut_ptr();
        // SAFETY: the event is a map value, and its payload is aligned and longer than any path.
        let (is_unix, length) = unsafe {
            let is_unix =
                kernel::copy_user(payload, 2, address) && *payload.cast::<u16>() == AF_UNIX;
            let length = at_most::<SUN_PATH>(length.saturating_sub(2));
            (is_unix && kernel::copy_user(payload, length, address + 2), length)
        };
        if !is_unix || matches!(-self.result, EINTR | ERESTARTSYS) {
            return;
        }
        let sent = event.send(kind::CONNECT, -self.result as i32, length, &mut call.flags);
        if sent && self.result == 0 {
            let connection = &mut call.connections[self.slot()];
            let ousts_another = connection.file != 0
                && Task::current().file(connection.descriptor) == connection.file;
            if ousts_another {
                call.flags |= flag::LOST;
            }
            connection.open(self.descriptor, file);
        }
    }

    #[inline(always)]
    fn transferred(&self, file: u64, call: &mut Call, event: &mut Event) {
        let text = Bytes { address: self.buffer.address, length: self.result as usize };
        let reading = self.operation == Operation::Read;
        let connection = &mut call.connections[self.slot()];
        if connection.file == file {
            if self.result > 0 && reading {
                connection.read(text, event, &mut call.flags);
            } else if self.result > 0 {
                connection.wrote(text, event, &mut call.flags);
            } else if matches!(-self.result, EPIPE | ECONNRESET)
                || (reading && self.result == 0 && self.buffer.length > 0)
            {
                connection.closed(event, &mut call.flags);
            }
        } else if self.result > 0 && !reading {
            // By file, since a descriptor can be duplicated; by number where both are one file.
            if file == call.stdout.file && (self.descriptor != 2 || file != call.stderr.file) {
                event.send_text(kind::STDOUT, text, &mut call.stdout.room, &mut call.flags);
            } else if file == call.stderr.file {
                event.send_text(kind::STDERR, text, &mut call.stderr.room, &mut call.flags);
            }
        }
    }
}
