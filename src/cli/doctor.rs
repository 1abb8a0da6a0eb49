//! `foresight doctor`

use std::io::Write;
use std::process;

use anyhow::Result;

use super::Global;
use crate::engine::pipeline::operator::Context;
use crate::engine::text::printable;
use crate::languages;
use crate::languages::environment::toolchain::conda;
use crate::sandbox::Sandbox;

struct Check {
    name: &'static str,
    needed_for: &'static str,
    /// What is there, or why nothing is.
    found: Result<String, String>,
    install: &'static str,
}

pub fn execute(global: &Global) -> Result<()> {
    let (store_dir, cache_dir) = (global.store.clone(), global.cache_dir()?);
    let checks =
        checks(&Context { store_dir, cache_dir, jobs: 1, isolation: serde_json::Value::Null });
    let mut out = std::io::stdout().lock();
    for Check { name, needed_for, found, install } in checks {
        match found {
            Ok(found) => writeln!(out, "ok       {name:<12}{}", printable(&found))?,
            Err(why) => {
                writeln!(out, "missing  {name:<12}{}; needed for {needed_for}", printable(&why))?;
                writeln!(out, "{:21}{install}", "")?;
            }
        }
    }
    Ok(())
}

fn checks(context: &Context) -> Vec<Check> {
    let check = |name, needed_for, found, install| Check { name, needed_for, found, install };
    let program = |name, needed_for, install| check(name, needed_for, version(name), install);
    let toolchains = languages::ALL.iter().filter_map(|language| language.tool()).map(|tool| {
        let found: Vec<String> = tool.installed(context).iter().map(ToString::to_string).collect();
        let found =
            if found.is_empty() { Err("not found".to_owned()) } else { Ok(found.join(", ")) };
        check(tool.program, tool.advice.0, found, tool.advice.1)
    });
    let sandbox = Sandbox::choose(context, false).map(|_| "bubblewrap works".to_owned());
    let mut checks = vec![
        program("git", "cloning repositories", "sudo apt install git"),
        check(
            "sandbox",
            "every repository but the demo",
            sandbox.map_err(|error| error.to_string()),
            "sudo apt install bubblewrap    # and allow user namespaces: see docs/sandbox.md",
        ),
        program("python3", "Python, unless uv can download it", "sudo apt install python3"),
        program("uv", "Python, unless a run can fetch it", "pip install uv"),
    ];
    checks.extend(toolchains);
    checks.extend([
        program(
            "npm",
            "JavaScript and TypeScript; it fetches pnpm and Yarn",
            "sudo apt install npm",
        ),
        program("cc", "Rust, and Python's compiled extensions", "sudo apt install build-essential"),
        check(
            "micromamba",
            "downloading the Go, Java, Node.js or Rust of a commit's time",
            conda().map(|path| path.display().to_string()).ok_or("not found".to_owned()),
            "bash <(curl -L https://micro.mamba.pm/install.sh)",
        ),
        program("podman", "`images`, and --engine podman", "sudo apt install podman"),
        program("docker", "--engine docker only", "sudo apt install docker.io"),
        program(
            "apptainer",
            "--engine apptainer only",
            "micromamba install -c conda-forge apptainer",
        ),
    ]);
    checks
}

fn version(program: &str) -> Result<String, String> {
    let output = process::Command::new(program).arg("--version").output();
    let output = output.map_err(|_| "not found")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let line = text.lines().next().filter(|_| output.status.success());
    line.map(String::from).ok_or_else(|| format!("`{program} --version` fails"))
}
