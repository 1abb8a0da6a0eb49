//! Runs a process on the user's own input and output, with no limit on its time.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Child};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

/// Put before a command that is [`relayed`], so that it gets Ctrl-C and job control.
pub const TAKE_TERMINAL: [&str; 3] = ["setsid", "--ctty", "--wait"];

const RESIZE_TICK: Duration = Duration::from_millis(100);

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Hands `process` our own streams, and gives its exit status.
pub fn directly(process: process::Command) -> Result<i32> {
    wait(spawn(process)?)
}

/// Gives `process` a terminal of its own, and copies between that and the user's. With the user's
/// as its controlling terminal, it could type commands for the user's shell to run.
pub fn relayed(mut process: process::Command) -> Result<i32> {
    let settings = tcgetattr(io::stdin())?;
    let pair = openpty(&window_size(), &settings).context("opening a terminal")?;
    // Unlike the originals, copies are closed when a program starts.
    let (ours, theirs) = (File::from(pair.master.try_clone()?), pair.slave.try_clone()?);
    drop(pair);
    if io::stderr().is_terminal() {
        process.stderr(theirs.try_clone()?);
    }
    process.stdin(theirs.try_clone()?).stdout(theirs);
    let _raw = RawMode::enter(settings)?;
    let child = spawn(process)?;

    let mut keys = ours.try_clone()?;
    thread::spawn(move || copy(&mut io::stdin(), &mut keys));
    let ours = Arc::new(ours);
    let watched = Arc::downgrade(&ours);
    thread::spawn(move || {
        while let Some(terminal) = watched.upgrade() {
            // SAFETY: the descriptor is open, and the call only reads the size that it is given.
            unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &window_size()) };
            thread::sleep(RESIZE_TICK);
        }
    });
    copy(&mut &*ours, &mut io::stdout());
    wait(child)
}

/// Drops `process`, which holds the other ends of the child's streams.
fn spawn(mut process: process::Command) -> Result<Child> {
    process.spawn().with_context(|| format!("starting {:?}", process.get_program()))
}

fn wait(mut child: Child) -> Result<i32> {
    let status = child.wait()?;
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Holds nothing back, and ends when either side closes.
fn copy(from: &mut impl Read, to: &mut impl Write) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_ok()
    {}
}

fn window_size() -> Winsize {
    let mut size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the call writes one `Winsize`, or nothing if it fails.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) };
    size
}

/// While this lives, the user's terminal passes every key on as it is.
struct RawMode(Termios);

impl RawMode {
    fn enter(usual: Termios) -> Result<Self> {
        let mut raw = usual.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}
