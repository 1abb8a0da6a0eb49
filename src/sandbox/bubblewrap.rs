//! Confinement by bubblewrap: new namespaces, and a file system built from an allow-list.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::OnceLock;

use anyhow::Result;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::{Command, HOME, Mount, TREE};

/// The system's programs, libraries, and the settings without which they do not work.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust/extracted",
    "/etc/ca-certificates",
];

/// Parts of [`SYSTEM`] where people keep their own projects.
const PROJECTS: &[&str] = &["/usr/src", "/usr/local/src"];

/// Everyone is this ordinary user inside, so that results do not depend on who runs the tests.
const USER: &str = "1000";

#[derive(Debug)]
pub struct Bubblewrap {
    program: PathBuf,
    /// Older releases cannot limit the size of a folder in memory.
    has_size: bool,
}

impl Bubblewrap {
    /// A bubblewrap that has been seen to work, or why there is none.
    pub fn find() -> Result<&'static Self, &'static str> {
        static FOUND: OnceLock<Result<Bubblewrap, String>> = OnceLock::new();
        FOUND.get_or_init(Self::probe).as_ref().map_err(String::as_str)
    }

    fn probe() -> Result<Self, String> {
        let name = std::env::var_os("FORESIGHT_BWRAP").unwrap_or_else(|| "bwrap".into());
        let program = which::which(name).map_err(|_| "bubblewrap is not installed")?;
        let trial = || -> Result<Self> {
            let help = process::Command::new(&program).arg("--help").output()?.stdout;
            let has_size = String::from_utf8_lossy(&help).contains("--size");
            let found = Self { program: program.clone(), has_size };
            let tree = tempfile::tempdir()?;
            let output = found.wrap(&Command::new(["true"], tree.path()), &[])?.output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            anyhow::ensure!(output.status.success(), "{}", complaint.trim());
            Ok(found)
        };
        trial().map_err(|error| format!("bubblewrap does not work here ({error})"))
    }

    pub fn wrap(&self, command: &Command, private: &[PathBuf]) -> Result<process::Command> {
        let mut bwrap = process::Command::new(&self.program);
        // Variables are inherited, because every user of the machine can read arguments.
        bwrap.env_clear().envs(&command.env);
        bwrap.args(["--unshare-all", "--unshare-user", "--uid", USER, "--gid", USER]);
        bwrap.args(["--cap-drop", "ALL", "--new-session", "--die-with-parent"]);
        bwrap.args(["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/tmp", "/dev/shm"] {
            if self.has_size {
                bwrap.args(["--size", &command.limits.memory_bytes.to_string()]);
            }
            bwrap.args(["--tmpfs", folder]);
        }
        bwrap.args(["--dir", HOME]);

        let mut in_view: Vec<&Path> = SYSTEM.iter().map(Path::new).collect();
        for path in SYSTEM {
            match std::fs::read_link(path) {
                // A link such as /lib stays one, so that what is hidden in /usr has no other way in.
                Ok(target) if !path.starts_with("/etc") => bwrap.arg("--symlink").arg(target),
                _ => bwrap.args(["--ro-bind-try", path]),
            };
            bwrap.arg(path);
        }
        let passwd = format!("tester:x:{USER}:{USER}::{HOME}:/bin/sh\n");
        add_file(&mut bwrap, "/etc/passwd", &passwd)?;
        add_file(&mut bwrap, "/etc/group", &format!("tester:x:{USER}:\n"))?;
        add_file(&mut bwrap, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")?;

        for folder in PROJECTS.iter().map(Path::new).chain(private.iter().map(PathBuf::as_path)) {
            hide(&mut bwrap, folder, &in_view);
        }
        bwrap.arg("--bind").arg(&command.tree).arg(TREE);
        for mount in &command.mounts {
            match mount {
                Mount::ReadOnly { host, guest } => {
                    bwrap.arg("--ro-bind").arg(host).arg(guest);
                    in_view.extend((host == guest).then_some(host.as_path()));
                }
                Mount::Writable { host, guest } => {
                    bwrap.arg("--bind").arg(host).arg(guest);
                }
                Mount::Hidden(folder) => hide(&mut bwrap, folder, &in_view),
            }
        }
        bwrap.args(["--remount-ro", "/", "--chdir", TREE, "--"]).args(&command.args);
        Ok(bwrap)
    }
}

fn hide(bwrap: &mut process::Command, folder: &Path, in_view: &[&Path]) {
    let Ok(folder) = folder.canonicalize() else { return };
    if folder.is_dir() && in_view.iter().any(|top| folder.starts_with(top) && folder != *top) {
        bwrap.arg("--tmpfs").arg(folder);
    }
}

/// Gives the sandbox a file that the host does not have.
fn add_file(bwrap: &mut process::Command, guest: &str, text: &str) -> Result<()> {
    let mut file: File = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    bwrap.args(["--file", &file.as_raw_fd().to_string(), guest]);
    // SAFETY: between fork and exec this makes one system call, and neither locks nor allocates.
    unsafe {
        bwrap.pre_exec(move || {
            fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
            Ok(())
        });
    }
    Ok(())
}
