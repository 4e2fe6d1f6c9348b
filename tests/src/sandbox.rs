//! A machine made of private network, mount, host name and PID namespaces.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use nix::sched::{CloneFlags, setns, unshare};

use crate::programs::search_path;
use crate::{Output, Process, built};

/// It has its own `/run`, `/etc`, `/opt`, `/var/lib` and `/var/log`, and shares the rest, such as `/tmp`.
///
/// Its first process reads a pipe from this one, so everything in it ends when this is dropped or the test dies.
pub struct Sandbox {
    init: Child,
}

/// Namespaces belong to a thread, so each visit gets a thread that ends with it.
fn on_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(crate) fn in_namespaces<T: Send>(
    pid: u32,
    kinds: &[&str],
    work: impl FnOnce() -> T + Send,
) -> T {
    let open =
        |kind| File::open(format!("/proc/{pid}/ns/{kind}")).expect("a sandbox that still runs");
    let namespaces: Vec<File> = kinds.iter().map(open).collect();
    on_thread(|| {
        unshare(CloneFlags::CLONE_FS).expect("a private working directory");
        for namespace in namespaces {
            setns(namespace, CloneFlags::empty()).expect("to enter the sandbox");
        }
        work()
    })
}

impl Sandbox {
    pub fn new(hostname: &str) -> Self {
        assert!(
            nix::unistd::geteuid().is_root(),
            "the lab makes namespaces, which needs root; run `cargo xtask test`, which uses sudo"
        );
        let mut command = Command::new(built("lab-stand-in"));
        command.args(["init", hostname]).env_clear().env("PATH", search_path());
        let mut init = on_thread(|| {
            let private =
                CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS;
            unshare(private | CloneFlags::CLONE_NEWPID)
                .expect("new namespaces, which need CAP_SYS_ADMIN");
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("to start the sandbox")
        });
        let announced = BufReader::new(init.stdout.take().expect("piped")).lines().next();
        let sandbox = Self { init };
        assert!(
            matches!(announced, Some(Ok(line)) if line == "ready"),
            "the sandbox did not start; see stderr"
        );
        sandbox
    }

    /// The PID of its first process, as the test sees it.
    pub fn pid(&self) -> u32 {
        self.init.id()
    }

    /// Runs `work` with the sandbox's files and network. Sockets that it opens stay in that network.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        in_namespaces(self.pid(), &["net", "uts", "mnt"], work)
    }

    /// A command with a clean environment, for [`Self::spawn`] or [`Self::output`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", search_path()).env("HOME", "/run/lab");
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        self.spawn_with_input(command, b"")
    }

    pub fn spawn_with_input(&self, command: &mut Command, input: &[u8]) -> Process {
        let name =
            Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = in_namespaces(self.pid(), &["net", "uts", "pid", "mnt"], || command.spawn());
        Process::watch(
            name,
            child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
            input,
        )
    }

    #[track_caller]
    pub fn output(&self, command: &mut Command) -> Output {
        self.spawn(command).wait()
    }

    /// Runs a shell script, whatever comes of it.
    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        self.output(self.command("sh").args(["-ec", script]))
    }

    /// Runs a shell script that must succeed, and returns its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        assert_eq!(output.code, 0, "`{script}` failed: {output}");
        output.stdout
    }

    /// Runs lines of `ip` arguments in one process.
    #[track_caller]
    pub fn ip(&self, lines: &str) {
        let output = self
            .spawn_with_input(self.command("ip").args(["-batch", "-"]), lines.as_bytes())
            .wait();
        assert_eq!(output.code, 0, "ip `{lines}` failed: {output}");
    }

    /// Where the test sees one of the sandbox's files. Absolute symlinks lead out of the sandbox.
    pub fn path(&self, path: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/root{path}", self.pid()))
    }

    /// Renames a new file into place, making its directory if need be.
    #[track_caller]
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let (contents, draft) = (contents.as_ref(), format!("{path}.draft"));
        self.enter(|| {
            fs::create_dir_all(Path::new(path).parent().unwrap_or(Path::new("/")))?;
            fs::write(&draft, contents)?;
            fs::rename(&draft, path)
        })
        .unwrap_or_else(|error| panic!("cannot write {path}: {error}"));
    }

    /// Written by another process: a descriptor open here could leak into a fork and make the file busy.
    #[track_caller]
    pub fn write_executable(&self, path: &str, contents: &str) {
        let mut install = self.command("install");
        self.spawn_with_input(install.args(["-D", "/dev/stdin", path]), contents.as_bytes())
            .wait()
            .assert_success();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let bytes = self
            .enter(|| fs::read(path))
            .unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.enter(|| Path::new(path).exists())
    }

    /// Removes a file or a whole directory.
    #[track_caller]
    pub fn remove(&self, path: &str) {
        self.enter(|| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)))
            .unwrap_or_else(|error| panic!("cannot remove {path}: {error}"));
    }

    /// Sets a key under `/proc/sys/net`, such as `ipv4/ip_forward`; those belong to the sandbox alone.
    #[track_caller]
    pub fn net_sysctl(&self, key: &str, value: &str) {
        self.enter(|| fs::write(format!("/proc/sys/net/{key}"), value))
            .unwrap_or_else(|error| panic!("cannot set {key}: {error}"));
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.init.kill();
        let _ = self.init.wait();
    }
}
