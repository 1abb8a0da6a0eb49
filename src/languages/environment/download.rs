//! Runs a package manager in the sandbox, with the package indexes and one repository's part of the cache.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Days;

use super::toolchain::Toolchain;
use super::{INSTALL_TIMEOUT, Request};
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::languages::environment::index;
use crate::sandbox::Isolation;
use crate::sandbox::files::last_lines;
use crate::sandbox::{Command, Exit, Sandbox};

/// How long after a commit a registry is looked at, if that of its own day fails.
pub const GRACE: Days = Days::new(60);

const CERTIFICATES: &str = "/opt/foresight/certificates.pem";

/// What package managers say when the fault is the machine's or the network's, not the recipe's.
const TRANSIENT_ERRORS: &[&str] = &[
    "EAI_AGAIN",
    "ECONNREFUSED",
    "ECONNRESET",
    "ENOTFOUND",
    "ETIMEDOUT",
    "ENOSPC",
    "dial tcp",
    "download of config.json failed",
    "failed to download from",
    "Could not transfer",
    "Too Many Requests",
    "Service Unavailable",
    "Bad Gateway",
    "o space left on device",
];

/// A step's product, or why this recipe does not work.
pub type Attempt<T> = Result<T, String>;

pub struct Downloader<'a> {
    /// The repository's folder in the cache.
    pub folder: PathBuf,
    pub sandbox: &'a Sandbox,
    pub context: &'a Context,
    timeout: Duration,
    log: Option<&'a File>,
}

/// Where all that is installed for `repo` is kept.
pub fn repository_folder(repo: &str, context: &Context) -> Result<PathBuf> {
    let readable: String = repo.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    // What is compiled in one base image may not run outside it.
    let base_image =
        Isolation::of(context).containers.map_or(String::new(), |chosen| chosen.base_image);
    let name = format!("environments/{readable}-{}", digest(&format!("{repo}{base_image}")));
    Ok(std::path::absolute(context.cache_dir.join(name))?)
}

impl<'a> Downloader<'a> {
    pub fn new(repo: &str, sandbox: &'a Sandbox, context: &'a Context) -> Result<Self> {
        let timeout = Duration::from_secs(INSTALL_TIMEOUT.into());
        Ok(Self { folder: repository_folder(repo, context)?, sandbox, context, timeout, log: None })
    }

    pub fn for_request(request: &Request<'a>) -> Result<Self> {
        let Request { repo, sandbox, context, timeout, log, .. } = *request;
        Ok(Self { timeout, log: Some(log), ..Self::new(repo, sandbox, context)? })
    }

    /// A shell command in `tree`, with the user's proxies and certificates.
    pub fn command(&self, script: &str, tree: &Path, toolchain: &Toolchain) -> Command {
        let mut command = self.bare_command(script, tree);
        toolchain.mount(&mut command);
        command
    }

    /// The same, with only the system's programs.
    pub fn bare_command(&self, script: &str, tree: &Path) -> Command {
        let mut command = Command::new(["sh", "-c", script], tree);
        command.limits.time = self.timeout;
        command.limits.memory_bytes = 8 << 30;
        command.env.extend(index::index_settings().into_iter().filter(|s| s.0.ends_with("_PROXY")));
        let for_node = || Path::new(&std::env::var_os("NODE_EXTRA_CA_CERTS")?).canonicalize().ok();
        if let Some(bundle) = index::certificates().or_else(for_node) {
            command.read_only(&bundle, CERTIFICATES);
            let inside = self.sandbox.inside(&bundle, CERTIFICATES).display().to_string();
            for name in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
                command.set(name, &inside);
            }
        }
        command.set("NO_COLOR", "1");
        // A git dependency has no date, and hangs where there is no route to it.
        command.set("GIT_ALLOW_PROTOCOL", "none");
        command
    }

    /// An error is transient.
    pub fn run(&self, command: &Command) -> Result<Attempt<()>> {
        self.run_offline(&index::connected(command, self.context)?)
    }

    pub fn run_offline(&self, command: &Command) -> Result<Attempt<()>> {
        let mut output = Vec::new();
        let exit = self.sandbox.run(command, &mut output)?;
        let text = String::from_utf8_lossy(&output);
        if let Some(mut log) = self.log {
            writeln!(log, "$ {}\n{text}[{exit}]\n", command.args[2..].join(" "))?;
        }
        if exit.success() {
            return Ok(Ok(()));
        }
        let is_transient = |line: &&str| TRANSIENT_ERRORS.iter().any(|fault| line.contains(fault));
        if let Some(line) =
            text.lines().find(|line| line.starts_with("bwrap: ") || is_transient(line))
        {
            bail!("installing failed for now: {}", line.trim());
        }
        Ok(Err(match exit {
            Exit::Code(_) => last_lines(&output),
            _ => exit.to_string(),
        }))
    }
}

/// A shell command that runs `script` in a folder of the tree.
pub fn script_in(folder: &str, script: &str) -> String {
    let place = format!("./{folder}");
    match folder {
        "" => script.to_owned(),
        _ => format!("(cd {} && {script})", shlex::try_quote(&place).unwrap_or_default()),
    }
}

/// Whether a path from an environment, which may be anyone's, stays inside the tree.
pub fn is_inner_path(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
