//! Where untrusted commands run. A [`Command`] says what it may reach; a [`Sandbox`] enforces it.

mod attach;
pub mod bridge;
mod bubblewrap;
pub mod cache;
mod container;
mod engine;
pub mod files;
mod gateway;
mod isolation;
mod supervise;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use self::bubblewrap::Bubblewrap;
use self::container::Container;
pub use self::engine::{check_image_name, default_base_image, image_folder};
use self::files::last_lines;
use self::gateway::Gateway;
pub use self::gateway::{Endpoint, close_all as close_gateways};
pub use self::isolation::{Containers, Engine, Isolation};
use self::supervise::Limited;
pub use self::supervise::Listener;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;

/// Where a command finds its tree.
pub const TREE: &str = "/testbed";

const HOME: &str = "/tmp/home";
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Whether what is installed in `prefix` is spread among the system's own files. Bubblewrap shows
/// all of those, and a container none.
pub fn is_of_the_system(prefix: &Path) -> bool {
    prefix.starts_with("/usr") && !prefix.parent().is_some_and(|up| up.starts_with("/usr/local"))
}

/// The only hosts that a command can reach. Without them its network has nothing but loopback.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reach {
    pub endpoints: Vec<Endpoint>,
    /// For the warning about any other: who asked for it, and the flag that would allow it.
    pub who: &'static str,
    pub flag: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// For each process, for all of them together, and for `/tmp`.
    pub memory_bytes: u64,
    /// Output past this is left out of the log.
    pub output_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(1200), memory_bytes: 4 << 30, output_bytes: 4 << 20 }
    }
}

/// Later mounts cover earlier ones.
#[derive(Clone, Debug)]
pub enum Mount {
    ReadOnly { host: PathBuf, guest: PathBuf },
    Writable { host: PathBuf, guest: PathBuf },
    Hidden(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Command {
    pub args: Vec<String>,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<String, String>,
    pub reach: Option<Reach>,
    pub limits: Limits,
    pub stdin: Vec<u8>,
    tree: PathBuf,
    mounts: Vec<Mount>,
}

impl Command {
    /// A command that works in `tree`, and can write nowhere else but in a private `/tmp`.
    pub fn new<S: Into<String>>(args: impl IntoIterator<Item = S>, tree: &Path) -> Self {
        let env = [("PATH", PATH), ("HOME", HOME), ("LANG", "C.UTF-8"), ("TZ", "UTC")];
        Self {
            args: args.into_iter().map(Into::into).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            reach: None,
            limits: Limits::default(),
            stdin: Vec::new(),
            tree: tree.to_owned(),
            mounts: Vec::new(),
        }
    }

    pub fn read_only(&mut self, host: impl AsRef<Path>, guest: impl AsRef<Path>) {
        let (host, guest) = (host.as_ref().to_owned(), guest.as_ref().to_owned());
        self.mounts.push(Mount::ReadOnly { host, guest });
    }

    pub fn writable(&mut self, host: impl AsRef<Path>, guest: impl AsRef<Path>) {
        let (host, guest) = (host.as_ref().to_owned(), guest.as_ref().to_owned());
        self.mounts.push(Mount::Writable { host, guest });
    }

    /// Empties a folder of the host that would otherwise be in view.
    pub fn hide(&mut self, folder: impl AsRef<Path>) {
        self.mounts.push(Mount::Hidden(folder.as_ref().to_owned()));
    }

    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.to_owned(), value.into());
    }

    pub fn prepend_path(&mut self, folder: &Path) {
        let rest = self.env.get("PATH").map_or(PATH, String::as_str);
        self.set("PATH", format!("{}:{rest}", folder.display()));
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// Its status, or 128 plus the signal that ended it.
    Code(i32),
    TimedOut,
    /// It kept a [`Listener`] waiting for too long.
    Stalled,
    OverLimit(&'static str),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::TimedOut => f.write_str("over the time limit"),
            Self::Stalled => f.write_str("no progress within the time limit"),
            Self::OverLimit(what) => write!(f, "over the limit on {what}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    place: Place,
    /// Folders that stay out of view even if they lie among the system's.
    private: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
enum Place {
    Bubblewrap(&'static Bubblewrap),
    Container(Box<Container>),
    /// Limits and a cleared environment, but the user's own files and network.
    Unconfined,
}

impl Sandbox {
    /// The best sandbox at hand. Only `synthetic` code, which is ours, runs without one unasked.
    pub fn choose(context: &Context, synthetic: bool) -> Result<Self> {
        if let Some(containers) = &Isolation::of(context).containers {
            return Self::contained(&containers.base_image, context);
        }
        let place = match Bubblewrap::find() {
            Ok(bubblewrap) => Place::Bubblewrap(bubblewrap),
            Err(_) if synthetic || Isolation::of(context).allow_unsandboxed => Place::Unconfined,
            Err(why) => {
                return Err(problem(
                    format!("a repository's code must run in a sandbox, but {why}"),
                    "install bubblewrap (`apt install bubblewrap`) and allow user namespaces, name a \
                     container --engine, or pass --no-sandbox to run that code with your own rights; see docs/sandbox.md",
                ));
            }
        };
        let private = [context.store_dir.clone(), context.cache_dir.clone()];
        Ok(Self { place, private: private.into_iter().chain(dirs::home_dir()).collect() })
    }

    /// Containers of the image `name`, in place of the base image.
    pub fn in_image(name: &str, context: &Context) -> Result<Self> {
        check_image_name(name)?;
        Self::contained(name, context)
    }

    fn contained(image: &str, context: &Context) -> Result<Self> {
        let containers = Isolation::of(context).containers;
        let containers = containers.ok_or_else(|| {
            problem(format!("{image} needs a container engine"), "name one with --engine")
        })?;
        let container = Container::open(containers.engine, image, context)?;
        Ok(Self { place: Place::Container(Box::new(container)), private: Vec::new() })
    }

    /// For a process that is in a container already.
    pub fn unconfined() -> Self {
        Self { place: Place::Unconfined, private: Vec::new() }
    }

    /// Copies `paths`, which are relative to the image's `folder`, to the same places below `dest`.
    pub fn copy_out(&self, folder: &str, paths: &[String], dest: &Path) -> Result<()> {
        let Place::Container(container) = &self.place else {
            bail!("only a container has an image")
        };
        std::fs::create_dir(dest)?;
        if paths.is_empty() {
            return Ok(());
        }
        let script = r#"dest=$PWD && cd "$0" && cp -R --no-dereference --preserve=timestamps,links --parents -- "$@" "$dest""#;
        let args = ["sh", "-c", script, folder].into_iter().chain(paths.iter().map(String::as_str));
        let mut said = Vec::new();
        let exit =
            container.run_at("/opt/foresight/out", &Command::new(args, dest), &mut said, None)?;
        ensure!(exit.success(), "{}", last_lines(&said));
        Ok(())
    }

    pub fn is_confined(&self) -> bool {
        !matches!(self.place, Place::Unconfined)
    }

    /// The path at which a command sees `host`, once it is mounted at `guest`.
    pub fn inside(&self, host: &Path, guest: &str) -> PathBuf {
        if self.is_confined() {
            guest.into()
        } else {
            std::path::absolute(host).unwrap_or_else(|_| host.to_owned())
        }
    }

    /// Runs `command` to its end, with both of its outputs in `log`. No process outlives it.
    pub fn run(&self, command: &Command, log: &mut dyn Write) -> Result<Exit> {
        self.start(command, log, None)
    }

    /// Like [`run`](Self::run), but standard output goes to `listener`.
    pub fn listen(
        &self,
        command: &Command,
        log: &mut dyn Write,
        listener: &mut dyn Listener,
    ) -> Result<Exit> {
        self.start(command, log, Some(listener))
    }

    /// Runs `command` on the user's own input and output, with no network and no limit on its time.
    /// Gives its exit status.
    pub fn attach(&self, command: &Command) -> Result<i32> {
        match &self.place {
            Place::Bubblewrap(bubblewrap) => {
                let (mut command, is_interactive) = (command.clone(), attach::is_interactive());
                if is_interactive {
                    command.args.splice(..0, attach::TAKE_TERMINAL.map(String::from));
                }
                let mut process = bubblewrap.wrap(&command, &self.private)?;
                supervise::restrict(&mut process, command.limits, Limited::Here);
                if is_interactive { attach::relayed(process) } else { attach::directly(process) }
            }
            Place::Container(container) => container.attach(command),
            Place::Unconfined => {
                let home = tempfile::tempdir()?;
                let mut process = unconfined(command, home.path())?;
                supervise::restrict(&mut process, command.limits, Limited::Here);
                attach::directly(process)
            }
        }
    }

    fn start(
        &self,
        command: &Command,
        log: &mut dyn Write,
        listener: Option<&mut dyn Listener>,
    ) -> Result<Exit> {
        ensure!(!command.args.is_empty(), "an empty command");
        if let Some(reach) = command.reach.as_ref().filter(|_| self.is_confined()) {
            let mut bridged = Command { reach: None, ..command.clone() };
            let has_our_libraries = matches!(self.place, Place::Bubblewrap(_));
            Gateway::to(reach)?.connect(&mut bridged, has_our_libraries)?;
            return self.start(&bridged, log, listener);
        }
        match &self.place {
            Place::Bubblewrap(bubblewrap) => {
                let process = bubblewrap.wrap(command, &self.private)?;
                supervise::run(process, Limited::Here, command, log, listener)
            }
            Place::Container(container) => container.run(command, log, listener),
            Place::Unconfined => {
                let home = tempfile::tempdir()?;
                let process = unconfined(command, home.path())?;
                supervise::run(process, Limited::Here, command, log, listener)
            }
        }
    }
}

fn unconfined(command: &Command, home: &Path) -> Result<std::process::Command> {
    let (program, args) = command.args.split_first().context("an empty command")?;
    let mut process = std::process::Command::new(program);
    process.args(args).current_dir(&command.tree).env_clear().envs(&command.env);
    process.env("HOME", home).env("TMPDIR", home);
    Ok(process)
}

/// The operating system and architecture that tests run on.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// `variables` as lines of a shell script.
pub fn exports(variables: &BTreeMap<String, String>) -> Result<String> {
    variables
        .iter()
        .map(|(name, value)| Ok(format!("export {name}={}\n", shlex::try_quote(value)?)))
        .collect()
}
