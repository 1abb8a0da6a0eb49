//! What is asked of a container engine besides running a command: to pull, build and push.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{fmt, fs};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};
use regex::Regex;

use super::Engine;
use super::files::{is_folder, last_lines, lock, remove};
use crate::engine::digest;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;

const BASE_IMAGES: &str = "docker.io/library/buildpack-deps";

/// Programs built on this machine go into containers, so the base should have its libraries.
pub fn default_base_image() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let value = |key| release.lines().find_map(|line| line.strip_prefix(key));
    let codename =
        value("VERSION_CODENAME=").filter(|_| matches!(value("ID="), Some("debian" | "ubuntu")));
    format!("{BASE_IMAGES}:{}", codename.unwrap_or("trixie"))
}

/// A name can come from someone else's dataset, and must not be read as an option or a file.
pub fn check_image_name(name: &str) -> Result<()> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"^(?-u)(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]+)?$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let hint = "write it in lower case, as in registry.example/owner/name:tag";
    // Podman reads these before a colon as ways to load an image from a file or another engine.
    const TRANSPORTS: &[&str] = &[
        "containers-storage",
        "dir",
        "docker-archive",
        "docker-daemon",
        "oci",
        "oci-archive",
        "sif",
        "tarball",
    ];
    let is_transport = name.split_once(':').is_some_and(|(first, _)| TRANSPORTS.contains(&first));
    (NAME.is_match(name) && !is_transport)
        .then_some(())
        .ok_or_else(|| problem(format!("`{name}` is not the name of an image"), hint))
}

/// Where what has been taken out of the image `name` is kept.
pub fn image_folder(name: &str, context: &Context) -> Result<PathBuf> {
    Ok(std::path::absolute(
        context.cache_dir.join(format!("environments/image-{}", digest(&name))),
    )?)
}

/// Docker needs no TLS from a registry on loopback; the others have to be told.
fn is_on_loopback(name: &str) -> bool {
    name.starts_with("localhost:") || name.starts_with("127.0.0.1:")
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
            Self::Apptainer => "apptainer",
        })
    }
}

impl Engine {
    pub fn command(self) -> Result<Command> {
        let program = which::which(self.to_string()).map_err(|_| {
            problem(format!("{self} is not installed"), "`foresight doctor` says how to get it")
        })?;
        Ok(Command::new(program))
    }

    /// What a call prints. Its last words are the error if it fails.
    pub(super) fn ask(self, command: &mut Command, failure: &str, hint: &str) -> Result<String> {
        let output = command.stdin(Stdio::null()).output()?;
        if !output.status.success() {
            let said = last_lines(&[output.stdout, output.stderr].concat());
            return Err(problem(format!("{self} {failure}: {said}"), hint));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// The id of an image that Podman or Docker has.
    pub fn image_id(self, name: &str) -> Result<Option<String>> {
        let mut inspect = self.command()?;
        inspect.args(["image", "inspect", "--format", "{{.Id}}", name]);
        Ok(self.ask(&mut inspect, "", "").ok())
    }

    /// Pulls the image unless it is here, and gives the word by which the engine runs it.
    pub(super) fn obtain(self, name: &str, context: &Context) -> Result<String> {
        if self == Self::Apptainer && name.starts_with('/') {
            return Ok(name.to_owned());
        }
        check_image_name(name)?;
        if self != Self::Apptainer && self.image_id(name)?.is_some() {
            return Ok(name.to_owned());
        }
        if name.starts_with("localhost/") {
            return Err(problem(
                format!("{self} does not have the image {name}, which is in no registry"),
                "use the engine that built it, or build and push it with `foresight images --name NAME --push`",
            ));
        }
        let (mut pull, failure) = (self.command()?, format!("cannot pull {name}"));
        let hint = "check the name, and log in if the registry is private; --base-image names another base";
        if self != Self::Apptainer {
            self.ask(
                pull.args(["pull", "--quiet"]).args(self.plain_http(name)).arg(name),
                &failure,
                hint,
            )?;
            return Ok(name.to_owned());
        }
        // Unlike a SIF file, a directory runs without FUSE.
        let root = image_folder(name, context)?.join("root");
        let _pulling = lock(&root.with_extension("lock"))?;
        if !is_folder(&root) {
            let partial = root.with_extension("partial");
            remove(&partial);
            pull.args(["--silent", "build", "--sandbox", "--fix-perms"])
                .args(self.plain_http(name));
            self.ask(pull.arg(&partial).arg(format!("docker://{name}")), &failure, hint)?;
            fs::rename(partial, &root)?;
        }
        Ok(root.display().to_string())
    }

    /// Builds the Dockerfile in `folder`, with no network.
    pub fn build(self, name: &str, folder: &Path) -> Result<()> {
        let mut build = self.command()?;
        build.args(["build", "--network", "none", "--tag", name]).args(self.own_limits());
        build.args(
            (self == Self::Podman)
                .then_some(["--pull-never", "--layers=false"])
                .into_iter()
                .flatten(),
        );
        let hint = format!("its Dockerfile is in {}", folder.display());
        self.ask(build.arg(std::path::absolute(folder)?), &format!("cannot build {name}"), &hint)
            .map(drop)
    }

    pub fn push(self, name: &str) -> Result<()> {
        let mut push = self.command()?;
        push.args(["push", "--quiet"]).args(self.plain_http(name)).arg(name);
        let hint = format!("check --name, and `{self} login`");
        self.ask(&mut push, &format!("cannot push {name}"), &hint).map(drop)
    }

    fn plain_http(self, name: &str) -> Option<&'static str> {
        let flag = match self {
            Self::Podman => Some("--tls-verify=false"),
            Self::Apptainer => Some("--no-https"),
            Self::Docker => None,
        };
        flag.filter(|_| is_on_loopback(name))
    }

    /// Podman asks for higher limits than its own, and fails on a machine that forbids that.
    pub(super) fn own_limits(self) -> Vec<String> {
        // It has lowered its own limit on processes to this by then.
        let pids = fs::read_to_string("/proc/sys/kernel/pid_max").ok();
        let pids = pids.and_then(|text| text.trim().parse().ok()).unwrap_or(u64::MAX);
        let limits =
            [("nofile", Resource::RLIMIT_NOFILE, 1 << 20), ("nproc", Resource::RLIMIT_NPROC, pids)];
        let flag = |(name, resource, ceiling)| {
            let most = getrlimit(resource).ok()?.1.min(ceiling);
            Some(format!("--ulimit={name}={most}:{most}"))
        };
        limits.into_iter().filter(|_| self == Self::Podman).filter_map(flag).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_references_are_names_of_images() {
        for name in [
            "debian",
            "a/b:V1.0",
            "127.0.0.1:5000/a/b:c__d-1",
            "a.example/b@sha256:0f",
            &default_base_image(),
        ] {
            check_image_name(name).unwrap();
        }
        for name in [
            "",
            "--privileged",
            "/etc",
            "../a",
            "dir:/etc",
            "dir:data",
            "oci-archive:x.tar",
            "a b",
            "a\nRUN b",
            "a/B",
            "a:",
        ] {
            assert!(check_image_name(name).is_err(), "{name}");
        }
    }
}
