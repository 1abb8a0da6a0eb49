//! pytest, started by a launcher of ours that reports through a plugin.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Python;
use crate::git::paths::join;
use crate::languages::runner::{Launcher, Round};
use crate::sandbox::Command;
use crate::sandbox::files::{folder_within, remove, write_within};

const LAUNCHER: &str = include_str!("pytest_launcher.py");

pub const CHANNEL: (&str, &str) = ("foresight_channel.py", include_str!("foresight_channel.py"));

/// In the project's root, because pytest reads paths relative to its configuration.
const CONFIGURATION: &str = ".foresight-pytest.ini";

pub struct Pytest;

impl Launcher for Pytest {
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()> {
        let session = round.session;
        let python = Python::of(session.environment)?;
        write_within(session.tree, &join(&python.root, CONFIGURATION), &python.pytest.to_ini())?;
        let pythonpath = python.pytest.get("pythonpath").split_whitespace();
        let pythonpath = pythonpath.map(|folder| join(&python.root, folder));
        for root in python.search_path().into_iter().chain(pythonpath) {
            remove_distributions(session.tree, &root);
        }

        let launcher = round.supply(&[("launcher.py", LAUNCHER), CHANNEL], command)?;
        command.args = vec!["python".into(), launcher];

        let mut args = vec!["-c", CONFIGURATION, "--continue-on-collection-errors"];
        // Any other style of traceback parses each source file that it shows.
        args.extend(["--tb=native", "--color=no"]);
        args.extend(session.collect_only.then_some("--collect-only"));
        command.stdin = serde_json::to_vec(&json!({
            "token": round.token,
            "root": python.root,
            "args": args,
            "files": round.files,
            "finished": round.finished,
            "selection": session.selection.filter(),
            "filterwarnings": python.pytest.get("filterwarnings").lines().collect::<Vec<_>>(),
        }))?;
        Ok(())
    }

    fn id_part(&self, file: &str) -> String {
        file.strip_suffix(".py").unwrap_or(file).replace('/', ".")
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let words = ["python", "-m", "pytest", "--continue-on-collection-errors"];
        shlex::try_join(words.into_iter().chain(files.iter().map(String::as_str)))
            .unwrap_or_default()
    }
}

/// pytest would load a plugin that is declared by metadata lying in the tree.
fn remove_distributions(tree: &Path, root: &str) {
    let Some(folder) = folder_within(tree, Path::new(root)) else { return };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if [".dist-info", ".egg-info", ".egg-link"].iter().any(|end| name.ends_with(end)) {
            remove(&entry.path());
        }
    }
}
