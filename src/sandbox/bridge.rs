//! The part of the way to the endpoints that runs inside the sandbox.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};

/// Runs `command` and gives its exit status. Meanwhile, each Unix socket in `sockets` can be reached
/// at the TCP address that is its name.
pub fn run(sockets: &Path, command: &[String]) -> Result<i32> {
    for entry in sockets.read_dir()? {
        let entry = entry?;
        let address: SocketAddr = entry.file_name().to_string_lossy().parse()?;
        let listener = match TcpListener::bind(address) {
            Err(_) if address.is_ipv6() => continue,
            bound => bound.with_context(|| format!("listening on {address}"))?,
        };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let socket = entry.path();
                thread::spawn(move || splice(client, UnixStream::connect(socket)?));
            }
        });
    }
    let (program, args) = command.split_first().context("an empty command")?;
    let status = Command::new(program).args(args).status()?;
    Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Copies both ways, and passes on the end of each direction.
pub(super) fn splice(tcp: TcpStream, unix: UnixStream) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let copied = io::copy(&mut &tcp, &mut &unix);
            unix.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
        });
        let copied = io::copy(&mut &unix, &mut &tcp);
        tcp.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    })
}
