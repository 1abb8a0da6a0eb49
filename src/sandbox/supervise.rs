//! Starts a process, holds it to its limits, and ends it with all that it started.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::{Command, Exit, Limits};

const TICK: Duration = Duration::from_millis(250);
pub const MAX_PROCESSES: usize = 1024;
pub const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// Follows a command's standard output.
pub trait Listener {
    fn line(&mut self, line: &[u8]);

    /// When to give up on the command, as things stand.
    fn deadline(&self) -> Instant;
}

/// Where the limits on one process are set.
#[derive(Clone, Copy, PartialEq)]
pub enum Limited {
    Here,
    /// In the container: they would also bind its engine.
    Inside,
}

enum Chunk {
    Log(Vec<u8>),
    Report(Vec<u8>),
}

pub fn run(
    mut process: process::Command,
    limited: Limited,
    command: &Command,
    log: &mut dyn Write,
    listener: Option<&mut dyn Listener>,
) -> Result<Exit> {
    let (sender, chunks) = mpsc::sync_channel(16);
    let (log_reader, log_writer) = std::io::pipe()?;
    let stdout = if listener.is_some() { Stdio::piped() } else { log_writer.try_clone()?.into() };
    // In a group of its own, Ctrl-C does not reach it and so cannot be taken for its result.
    process.stdin(Stdio::piped()).stdout(stdout).stderr(log_writer).process_group(0);
    restrict(&mut process, command.limits, limited);
    let spawned = process.spawn();
    let mut group =
        Group(spawned.with_context(|| format!("starting {:?}", process.get_program()))?);
    drop(process);

    if let Some(mut stdin) = group.0.stdin.take() {
        let input = command.stdin.clone();
        thread::spawn(move || stdin.write_all(&input));
    }
    if let Some(stdout) = group.0.stdout.take() {
        forward(stdout, sender.clone(), Chunk::Report);
    }
    forward(log_reader, sender, Chunk::Log);

    let room = command.limits.output_bytes;
    let listener = listener.map(|listener| listener as &mut dyn Listener);
    let mut output = Output { log, room, listener, line: Vec::new(), reported: 0 };
    let exit = watch(&mut group.0, command.limits, &chunks, &mut output)?;
    drop(group);
    // What was written before the end still counts. Only an unconfined stray keeps a pipe open.
    let last_call = Instant::now() + Duration::from_secs(10);
    while let Some(wait) = last_call.checked_duration_since(Instant::now())
        && let Ok(chunk) = chunks.recv_timeout(wait)
    {
        output.take(chunk)?;
    }
    Ok(exit)
}

fn watch(
    child: &mut Child,
    limits: Limits,
    chunks: &Receiver<Chunk>,
    output: &mut Output,
) -> Result<Exit> {
    let started = Instant::now();
    let mut measured = started;
    loop {
        match chunks.recv_timeout(TICK) {
            Ok(chunk) => output.take(chunk)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => thread::sleep(Duration::from_millis(2)),
        }
        if let Some(status) = child.try_wait()? {
            return Ok(Exit::Code(status.code().unwrap_or(128 + status.signal().unwrap_or(0))));
        }
        if started.elapsed() > limits.time {
            return Ok(Exit::TimedOut);
        }
        if output.listener.as_ref().is_some_and(|listener| listener.deadline() < Instant::now()) {
            return Ok(Exit::Stalled);
        }
        if output.reported > MAX_REPORT_BYTES {
            return Ok(Exit::OverLimit("output"));
        }
        if measured.elapsed() >= TICK {
            measured = Instant::now();
            let family = family(child.id());
            if family.len() > MAX_PROCESSES {
                return Ok(Exit::OverLimit("processes"));
            }
            if family.into_iter().filter_map(memory_of).sum::<u64>() > limits.memory_bytes {
                return Ok(Exit::OverLimit("memory"));
            }
        }
    }
}

/// A process group, which is killed however its supervisor returns.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

pub fn restrict(process: &mut process::Command, limits: Limits, limited: Limited) {
    let caps = [
        // Not the address space, of which runtimes reserve far more than they use.
        (Resource::RLIMIT_DATA, limits.memory_bytes),
        (Resource::RLIMIT_FSIZE, MAX_FILE_BYTES),
        (Resource::RLIMIT_CORE, 0),
    ];
    // SAFETY: between fork and exec this makes only system calls, and neither locks nor allocates.
    unsafe {
        process.pre_exec(move || {
            for (resource, cap) in caps.into_iter().filter(|_| limited == Limited::Here) {
                let cap = cap.min(getrlimit(resource)?.1);
                // A system that lacks one of these limits still has the others.
                let _ = setrlimit(resource, cap, cap);
            }
            // A background job ignores these, and tests of interrupts would inherit that.
            for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP] {
                nix::sys::signal::signal(signal, nix::sys::signal::SigHandler::SigDfl)?;
            }
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(())
        });
    }
}

fn forward(
    mut pipe: impl Read + Send + 'static,
    sender: SyncSender<Chunk>,
    kind: fn(Vec<u8>) -> Chunk,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send(kind(buffer[..length].to_vec())).is_ok()
        {}
    });
}

struct Output<'a> {
    log: &'a mut dyn Write,
    room: u64,
    listener: Option<&'a mut dyn Listener>,
    line: Vec<u8>,
    reported: u64,
}

impl Output<'_> {
    fn take(&mut self, chunk: Chunk) -> Result<()> {
        match (chunk, &mut self.listener) {
            (Chunk::Log(bytes), _) if self.room > 0 => {
                let kept = self.room.min(bytes.len() as u64);
                self.log.write_all(&bytes[..kept as usize])?;
                self.room -= kept;
                if self.room == 0 {
                    self.log.write_all(b"\n[output past the limit is left out]\n")?;
                }
            }
            (Chunk::Report(bytes), Some(listener)) if self.reported <= MAX_REPORT_BYTES => {
                self.reported += bytes.len() as u64;
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', &bytes) {
                    self.line.extend_from_slice(&bytes[start..end]);
                    listener.line(&self.line);
                    self.line.clear();
                    start = end + 1;
                }
                self.line.extend_from_slice(&bytes[start..]);
            }
            _ => {}
        }
        Ok(())
    }
}

/// A process and its descendants, or just over [`MAX_PROCESSES`] of them.
fn family(root: u32) -> Vec<u32> {
    let mut family = vec![root];
    let mut visited = 0;
    while visited < family.len() && family.len() <= MAX_PROCESSES {
        let threads = fs::read_dir(format!("/proc/{}/task", family[visited]));
        for thread in threads.into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok()));
        }
        visited += 1;
    }
    family
}

/// The resident bytes of a process that no file backs.
fn memory_of(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().filter_map(|line| {
        let value = line.strip_prefix("RssAnon:").or_else(|| line.strip_prefix("RssShmem:"))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    });
    Some(kilobytes.sum::<u64>() * 1024)
}
