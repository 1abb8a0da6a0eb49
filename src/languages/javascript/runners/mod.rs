//! Jest, Mocha, `node:test` and Vitest: one launcher, and an adapter for each.

use anyhow::Result;
use serde_json::json;

use crate::languages::runner::{Launcher, Round};
use crate::sandbox::Command;

const SCRIPTS: &[(&str, &str)] = &[
    ("launcher.cjs", include_str!("launcher.cjs")),
    ("project.cjs", include_str!("project.cjs")),
    ("channel.cjs", include_str!("channel.cjs")),
    ("jest.cjs", include_str!("jest.cjs")),
    ("mocha.cjs", include_str!("mocha.cjs")),
    ("node.cjs", include_str!("node.cjs")),
    ("vitest.cjs", include_str!("vitest.cjs")),
];

pub struct Script {
    name: &'static str,
    /// How a person starts it.
    words: &'static [&'static str],
}

pub const JEST: Script = Script { name: "jest", words: &["npx", "jest", "--runTestsByPath"] };
pub const MOCHA: Script = Script { name: "mocha", words: &["npx", "mocha"] };
pub const NODE: Script = Script { name: "node", words: &["node", "--test"] };
pub const VITEST: Script = Script { name: "vitest", words: &["npx", "vitest", "run"] };

impl Launcher for Script {
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()> {
        command.args = vec!["node".into(), round.supply(SCRIPTS, command)?];
        command.stdin = serde_json::to_vec(&json!({
            "token": round.token,
            "runner": self.name,
            "files": round.files,
            "finished": round.finished,
            // The frameworks' own few seconds would fail sound tests on a busy machine.
            "patience": (round.session.test_timeout / 4).as_millis().max(5000),
        }))?;
        Ok(())
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let words = self.words.iter().copied().chain(files.iter().map(String::as_str));
        shlex::try_join(words).unwrap_or_default()
    }
}
