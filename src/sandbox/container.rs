//! Confinement by Podman, Docker or Apptainer: a container for each command.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use nix::unistd::{getegid, geteuid};
use tracing::warn;

use super::files::{folder_within, last_lines, scratch};
use super::supervise::{self, Limited, MAX_FILE_BYTES, MAX_PROCESSES};
use super::{Command, Engine, Exit, HOME, Listener, Mount, PATH, TREE, attach};
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;

/// The script that starts the command, so that its variables are in no one's view or environment.
const START: &str = "/opt/foresight/start.sh";

/// The script prints this first. Output without it is the engine's, and says nothing of the code.
const STARTED: &str = "[foresight: the container has started]\n";

/// The only variables that Apptainer gets: others add mounts, or are handed on.
const APPTAINER_VARIABLES: [&str; 5] =
    ["PATH", "HOME", "LD_LIBRARY_PATH", "APPTAINER_CONFIGDIR", "APPTAINER_TMPDIR"];

#[derive(Clone, Debug)]
pub struct Container {
    engine: Engine,
    /// As the engine runs it.
    image: String,
    /// The ids inside that stand for the user's own, so that what is written is the user's.
    user: (u32, u32),
    has_cgroups: bool,
    context: Context,
}

/// Where a command's output goes.
#[derive(Clone, Copy, PartialEq)]
enum Streams {
    Log,
    /// Standard output to a listener, and the rest to the log.
    Report,
    /// To the user's files or pipes.
    Inherited,
    Terminal,
}

/// A path of the host, and whether it can be written, by the path inside.
type Binds = BTreeMap<PathBuf, (PathBuf, bool)>;

impl Container {
    /// The image `name`, pulled if need be, in which a command has been seen to run.
    pub fn open(engine: Engine, name: &str, context: &Context) -> Result<Self> {
        type Slot = Arc<Mutex<Option<Container>>>;
        static OPENED: Mutex<BTreeMap<(Engine, String), Slot>> = Mutex::new(BTreeMap::new());
        let key = (engine, name.to_owned());
        let slot =
            OPENED.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let container = slot.take().map_or_else(|| Self::probe(engine, name, context), Ok)?;
        Ok(slot.insert(container).clone())
    }

    fn probe(engine: Engine, name: &str, context: &Context) -> Result<Self> {
        let mut user = (geteuid().as_raw(), getegid().as_raw());
        if engine == Engine::Docker {
            let mut info = engine.command()?;
            info.args(["info", "--format", "{{.SecurityOptions}}"]);
            let hint = "start Docker's daemon, or choose another --engine";
            if engine.ask(&mut info, "does not answer", hint)?.contains("rootless") {
                user = (0, 0);
            }
        }
        let image = engine.obtain(name, context)?;
        let mut container =
            Self { engine, image, user, has_cgroups: true, context: context.clone() };
        let tree = scratch(context)?;
        let trial = |container: &Self| {
            container.launch(TREE, &Command::new(["true"], tree.path()), &mut Vec::new(), None)
        };
        if let Ok((_, said)) = trial(&container) {
            // Docker, and Podman without root, start a container whose limits they cannot keep.
            for line in String::from_utf8_lossy(&said).lines() {
                if line.to_lowercase().contains("limit") {
                    warn!("{engine}: {}", line.trim_start_matches("WARNING:").trim());
                }
            }
        } else {
            container.has_cgroups = false;
            trial(&container).map_err(|error| {
                problem(
                    format!("{name}: {error}"),
                    "the image needs sh and coreutils; see docs/images.md",
                )
            })?;
            warn!("{engine} cannot limit the memory and the processes of a container here");
        }
        Ok(container)
    }

    pub fn run(
        &self,
        command: &Command,
        log: &mut dyn Write,
        listener: Option<&mut dyn Listener>,
    ) -> Result<Exit> {
        self.run_at(TREE, command, log, listener)
    }

    /// Runs `command` with its tree at `tree_at`.
    pub fn run_at(
        &self,
        tree_at: &str,
        command: &Command,
        log: &mut dyn Write,
        listener: Option<&mut dyn Listener>,
    ) -> Result<Exit> {
        Ok(self.launch(tree_at, command, log, listener)?.0)
    }

    /// Also gives what the engine said before the command started.
    fn launch(
        &self,
        tree_at: &str,
        command: &Command,
        log: &mut dyn Write,
        listener: Option<&mut dyn Listener>,
    ) -> Result<(Exit, Vec<u8>)> {
        let own = scratch(&self.context)?;
        let streams = if listener.is_some() { Streams::Report } else { Streams::Log };
        let (process, mut remover) = self.process(tree_at, command, streams, own.path())?;

        // The engine's own words must not use up the command's room.
        let mut supervised = command.clone();
        supervised.limits.output_bytes = command.limits.output_bytes.max(64 << 10);
        let mut log = AfterStart { log, before: Vec::new(), has_started: false };
        let exit = supervise::run(process, Limited::Inside, &supervised, &mut log, listener)?;
        let AfterStart { before: said, has_started, .. } = log;
        match (exit, has_started) {
            (Exit::Code(_), false) => {
                bail!("{} could not start a container: {}", self.engine, last_lines(&said))
            }
            (Exit::TimedOut, false) => {
                bail!("{} started no container in time: {}", self.engine, last_lines(&said))
            }
            // 125 is the status of an engine that failed, and above it of one that was killed.
            (Exit::Code(..125), true) => remover.iter_mut().for_each(Remover::dismiss),
            _ => {}
        }
        Ok((exit, said))
    }

    /// See [`Sandbox::attach`](super::Sandbox::attach).
    pub fn attach(&self, command: &Command) -> Result<i32> {
        let (own, mut command) = (scratch(&self.context)?, command.clone());
        let streams = if attach::is_interactive() { Streams::Terminal } else { Streams::Inherited };
        // The other engines give a container a terminal of its own.
        let needs_relay = streams == Streams::Terminal && self.engine == Engine::Apptainer;
        if needs_relay {
            command.args.splice(..0, attach::TAKE_TERMINAL.map(String::from));
        }
        let (process, _remover) = self.process(TREE, &command, streams, own.path())?;
        if needs_relay { attach::relayed(process) } else { attach::directly(process) }
    }

    /// The engine's command. `own` is an empty folder that must outlive it.
    fn process(
        &self,
        tree_at: &str,
        command: &Command,
        streams: Streams,
        own: &Path,
    ) -> Result<(process::Command, Option<Remover>)> {
        let mut binds = binds(command, tree_at, own)?;
        for (guest, text) in self.files(command, tree_at, streams)? {
            let host = own.join(crate::git::paths::file_name(guest));
            fs::write(&host, text)?;
            binds.insert(guest.into(), (host, false));
        }

        let mut process = self.engine.command()?;
        let mut remover = None;
        if self.engine == Engine::Apptainer {
            apptainer_options(&mut process, own);
            process.args(mount_options(&binds)).args([&self.image, "/usr/bin/env"]);
        } else {
            let name = format!("foresight-{:016x}", fastrand::u64(..));
            remover = Some(Remover::start(self.engine, &name)?);
            self.oci_options(&mut process, command, &name);
            process.args((streams == Streams::Terminal).then_some("--tty"));
            process.args(mount_options(&binds)).args(["--entrypoint", "/usr/bin/env", &self.image]);
        }
        process.args(["-i", &format!("PATH={PATH}"), "/bin/sh", START]);
        Ok((process, remover))
    }

    /// The files that the container gets besides the command's mounts.
    fn files(
        &self,
        command: &Command,
        tree_at: &str,
        streams: Streams,
    ) -> Result<Vec<(&'static str, String)>> {
        let variables: Vec<String> =
            command.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let words = shlex::try_join(variables.iter().chain(&command.args).map(String::as_str))?;
        let (kilobytes, blocks) = (command.limits.memory_bytes >> 10, MAX_FILE_BYTES / 512);
        let before = match streams {
            // An engine keeps no order between two streams, so the log is only ever one.
            Streams::Log => format!("exec 2>&1\nprintf '{STARTED}' >&2"),
            Streams::Report => format!("printf '{STARTED}' >&2"),
            Streams::Inherited | Streams::Terminal => String::new(),
        };
        // The shell stays, since the first process of a container ignores signals and must reap.
        let start = format!(
            "mkdir -p {HOME} && cd {tree_at} || exit\n\
             {{ ulimit -c 0; ulimit -d {kilobytes}; ulimit -f {blocks}; }} 2>/dev/null\n\
             {before}\nenv -i -- {words}\nexit $?\n"
        );
        let (uid, gid) = self.user;
        Ok(vec![
            (START, start),
            ("/etc/passwd", format!("tester:x:{uid}:{gid}::{HOME}:/bin/sh\n")),
            ("/etc/group", format!("tester:x:{gid}:\n")),
            ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n".to_owned()),
        ])
    }

    fn oci_options(&self, process: &mut process::Command, command: &Command, name: &str) {
        let ((uid, gid), memory) = (self.user, command.limits.memory_bytes);
        process.args(["run", "--rm", "--interactive", "--pull=never", "--name", name]);
        process.args(["--network", "none", "--hostname", "localhost", "--workdir", "/"]);
        process.args(["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]);
        // Under SELinux, the only other way to read a mount is to relabel the user's files.
        process.args(["--security-opt=label=disable", "--log-driver=none", "--no-healthcheck"]);
        process.arg(format!("--user={uid}:{gid}")).arg(format!("--shm-size={memory}"));
        process.arg(format!("--tmpfs=/tmp:rw,exec,mode=1777,size={memory}"));
        process.args(self.engine.own_limits());
        if self.engine == Engine::Podman && uid != 0 {
            process.arg("--userns=keep-id");
        }
        if self.has_cgroups {
            process.args([format!("--memory={memory}"), format!("--memory-swap={memory}")]);
            process.arg(format!("--pids-limit={MAX_PROCESSES}"));
        }
    }
}

impl Engine {
    /// A command that succeeds only if the engine works, and needs no image. It may write in `own`.
    pub fn trial(self, own: &Path) -> Result<process::Command> {
        let mut process = self.command()?;
        match self {
            Self::Podman => process.arg("info"),
            // `docker info` can succeed where no daemon runs.
            Self::Docker => process.args(["version", "--format", "{{.Server.Version}}"]),
            Self::Apptainer => {
                let root = own.join("root");
                let system = ["/usr", "/bin", "/lib", "/lib64"];
                let system =
                    Vec::from_iter(system.into_iter().filter(|path| Path::new(path).exists()));
                for folder in
                    system.iter().chain(&["/etc", "/tmp", "/proc", "/sys", "/dev", "/var/tmp"])
                {
                    fs::create_dir_all(root.join(&folder[1..]))?;
                }
                apptainer_options(&mut process, own);
                let binds = Vec::from_iter(system.iter().map(|path| format!("{path}:{path}:ro")));
                process.args(["--bind", &binds.join(",")]).arg(root).arg("/bin/true")
            }
        };
        Ok(process)
    }
}

/// Apptainer's processes descend from ours, so the supervisor counts and ends them itself.
fn apptainer_options(process: &mut process::Command, own: &Path) {
    process.env_clear().envs(
        std::env::vars_os().filter(|(name, _)| APPTAINER_VARIABLES.iter().any(|kept| name == kept)),
    );
    process.args(["--silent", "exec", "--containall", "--no-privs", "--no-eval", "--pwd", "/"]);
    process.args(["--no-mount", "home,cwd,hostfs,bind-paths", "--hostname", "localhost"]);
    process.arg("--workdir").arg(own);
    process.args(["--net", "--network", "none"]);
}

fn binds(command: &Command, tree_at: &str, own: &Path) -> Result<Binds> {
    let empty = own.join("empty");
    fs::create_dir(&empty)?;
    let mut binds = Binds::from([(tree_at.into(), (std::path::absolute(&command.tree)?, true))]);
    for mount in &command.mounts {
        let (host, guest, is_writable) = match mount {
            Mount::ReadOnly { host, guest } => (host, guest.clone(), false),
            Mount::Writable { host, guest } => (host, guest.clone(), true),
            Mount::Hidden(folder) => {
                let is_shown = |path: &PathBuf| {
                    binds.iter().any(|(guest, (host, _))| guest == host && path.starts_with(guest))
                };
                let Some(folder) =
                    folder.canonicalize().ok().filter(|path| path.is_dir() && is_shown(path))
                else {
                    continue;
                };
                (&empty, folder, false)
            }
        };
        // Apptainer makes no place for a mount within another.
        if let Ok(within) = guest.strip_prefix(tree_at)
            && let Some(parent) =
                within.parent().and_then(|parent| folder_within(&command.tree, parent))
        {
            let _ = fs::create_dir(parent.join(within.file_name().unwrap_or_default()));
        }
        // An engine mounts outer paths first, whereas a later mount should cover earlier ones.
        binds.retain(|earlier, _| !earlier.starts_with(&guest));
        binds.insert(guest, (std::path::absolute(host)?, is_writable));
    }
    Ok(binds)
}

/// All three engines read a mount as a line of CSV.
fn mount_options(binds: &Binds) -> impl Iterator<Item = String> {
    let field = |key: &str, path: &Path| {
        format!("\"{key}={}\"", path.display().to_string().replace('"', "\"\""))
    };
    binds.iter().flat_map(move |(guest, (host, is_writable))| {
        let mode = if *is_writable { "" } else { ",readonly" };
        [
            "--mount".to_owned(),
            format!("type=bind,{},{}{mode}", field("source", host), field("destination", guest)),
        ]
    })
}

/// A container outlives the client that started it. This process removes it once its pipe closes,
/// which happens however Foresight ends.
struct Remover(Child);

impl Remover {
    fn start(engine: Engine, name: &str) -> Result<Self> {
        let mut shell = process::Command::new("/bin/sh");
        shell
            .args(["-c", r#"read -r _ || exec "$@""#, "remover"])
            .arg(engine.command()?.get_program());
        shell
            .args(["rm", "--force", "--volumes"])
            .args((engine == Engine::Podman).then_some("--time=0"));
        shell.arg(name).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.process_group(0).spawn()?))
    }

    /// The engine has removed the container itself.
    fn dismiss(&mut self) {
        if let Some(pipe) = &mut self.0.stdin {
            let _ = writeln!(pipe);
        }
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        // Closes the pipe first.
        let _ = self.0.wait();
    }
}

/// Passes on what follows [`STARTED`].
struct AfterStart<'a> {
    log: &'a mut dyn Write,
    /// All that came before the mark.
    before: Vec<u8>,
    has_started: bool,
}

impl Write for AfterStart<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.has_started {
            return self.log.write(bytes);
        }
        self.before.extend_from_slice(bytes);
        if let Some(at) = memchr::memmem::find(&self.before, STARTED.as_bytes()) {
            self.log.write_all(&self.before[at + STARTED.len()..])?;
            self.before.truncate(at);
            self.has_started = true;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.log.flush()
    }
}
