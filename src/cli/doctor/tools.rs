//! Tries each program that a run may need.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::Finding;
use crate::engine::block_on;
use crate::engine::pipeline::operator::Context;
use crate::languages;
use crate::languages::environment::toolchain::conda;
use crate::sandbox::files::last_lines;
use crate::sandbox::{Engine, Sandbox};

const PATIENCE: Duration = Duration::from_secs(30);

/// What needs a program, and how to get it.
type Advice = (&'static str, &'static str);

pub fn findings(context: &Context) -> Result<Vec<(&'static str, Finding)>> {
    let scratch = tempfile::tempdir()?;
    let program = |name, advice| (name, tried(Path::new(name), advice, advice.1, || Ok(())));
    let engine = |name, engine: Engine, advice, cure| {
        let trial = || printed(engine.trial(scratch.path())?).map(drop);
        (name, tried(Path::new(name), advice, cure, trial))
    };
    let toolchains = languages::ALL.iter().filter_map(|language| language.tool()).map(|tool| {
        let found: Vec<String> = tool.installed(context).iter().map(ToString::to_string).collect();
        match found.is_empty() {
            true => (tool.program, missing("not found", tool.advice)),
            false => (tool.program, Finding::Works(found.join(", "))),
        }
    });
    let bubblewrap = (
        "every repository but the demo",
        "sudo apt install bubblewrap    # and allow user namespaces: see docs/sandbox.md",
    );
    let sandbox = Sandbox::choose(context, false).map_or_else(
        |error| missing(&error.to_string(), bubblewrap),
        |_| Finding::Works("bubblewrap works".to_owned()),
    );
    let cc = ("Rust, and Python's compiled extensions", "sudo apt install build-essential");
    let micromamba = (
        "downloading the Go, Java, Node.js or Rust of a commit's time",
        "bash <(curl -L https://micro.mamba.pm/install.sh)",
    );
    let uv = ("Python, unless a run can fetch it", "pip install uv");
    let conda = conda().unwrap_or("micromamba".into());

    let mut findings = vec![
        program("git", ("cloning repositories", "sudo apt install git")),
        ("sandbox", sandbox),
        program("python3", ("Python, unless uv can download it", "sudo apt install python3")),
        ("uv", tried(&languages::installed_uv().unwrap_or("uv".into()), uv, uv.1, || Ok(()))),
    ];
    findings.extend(toolchains);
    findings.extend([
        program(
            "npm",
            ("JavaScript and TypeScript; it fetches pnpm and Yarn", "sudo apt install npm"),
        ),
        ("cc", tried(Path::new("cc"), cc, cc.1, || compile(scratch.path()))),
        ("micromamba", tried(&conda, micromamba, micromamba.1, || Ok(()))),
        engine(
            "podman",
            Engine::Podman,
            ("`images`, and --engine podman", "sudo apt install podman"),
            "`podman info` must work for this user",
        ),
        engine(
            "docker",
            Engine::Docker,
            ("--engine docker only", "sudo apt install docker.io"),
            "start Docker's daemon, and give this user access to it",
        ),
        engine(
            "apptainer",
            Engine::Apptainer,
            ("--engine apptainer only", "micromamba install -c conda-forge apptainer"),
            "allow user namespaces: see docs/sandbox.md",
        ),
    ]);
    Ok(findings)
}

fn missing(why: &str, (needed_for, install): Advice) -> Finding {
    Finding::Missing { why: format!("{why}; needed for {needed_for}"), fix: install.to_owned() }
}

/// The version of `program`, if it gives one and passes its `trial`.
fn tried(program: &Path, advice: Advice, cure: &str, trial: impl Fn() -> Result<()>) -> Finding {
    if which::which(program).is_err() {
        return missing("not found", advice);
    }
    let mut version = Command::new(program);
    version.arg("--version");
    match printed(version).and_then(|version| trial().map(|()| version)) {
        Ok(version) => Finding::Works(version.lines().next().unwrap_or_default().to_owned()),
        Err(error) => Finding::Fails {
            why: format!("{error:#}; needed for {}", advice.0),
            fix: cure.to_owned(),
        },
    }
}

/// A compiler can be there without the C library's headers.
fn compile(folder: &Path) -> Result<()> {
    std::fs::write(folder.join("trial.c"), "#include <stdio.h>\nint main(void) { return 0; }\n")?;
    let mut cc = Command::new("cc");
    cc.args(["trial.c", "-o", "trial"]).current_dir(folder);
    printed(cc).map(drop)
}

fn printed(command: Command) -> Result<String> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::null()).kill_on_drop(true);
    let output = block_on(async { tokio::time::timeout(PATIENCE, command.output()).await });
    let output =
        output.ok().with_context(|| format!("no answer in {} s", PATIENCE.as_secs()))??;
    ensure!(output.status.success(), "{} ({})", last_lines(&output.stderr), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
