//! Django's own `tests/runtests.py`, started by a launcher of ours that hooks `unittest`.

use anyhow::Result;
use serde_json::json;

use super::pytest::CHANNEL;
use crate::languages::runner::{Launcher, Round};
use crate::sandbox::Command;

const LAUNCHER: &str = include_str!("django_launcher.py");

pub struct Django;

impl Launcher for Django {
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()> {
        super::Python::of(round.session.environment)?;
        let launcher = round.supply(&[("launcher.py", LAUNCHER), CHANNEL], command)?;
        command.args = vec!["python".into(), launcher];
        command.stdin = serde_json::to_vec(&json!({
            "token": round.token,
            "modules": round.files.iter().map(|file| (label(file), file)).collect::<Vec<_>>(),
            "finished": round.finished,
            "selection": round.session.selection.filter(),
            "collect_only": round.session.collect_only,
        }))?;
        Ok(())
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let labels: Vec<String> = files.iter().map(|file| label(file)).collect();
        let words = ["python", "tests/runtests.py", "--noinput"];
        shlex::try_join(words.into_iter().chain(labels.iter().map(String::as_str)))
            .unwrap_or_default()
    }
}

/// What `runtests.py` calls a file: `app.test_it` for `tests/app/test_it.py`.
fn label(file: &str) -> String {
    let module = file.strip_prefix("tests/").unwrap_or(file);
    module.strip_suffix(".py").unwrap_or(module).replace('/', ".")
}
