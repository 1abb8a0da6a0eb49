//! One launcher, and an adapter for each framework.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use crate::languages::Ecosystem;
use crate::languages::runner::{Launcher, Round};
use crate::sandbox::Command;

const SCRIPTS: &[(&str, &str)] = &[
    ("launcher.cjs", include_str!("launcher.cjs")),
    ("project.cjs", include_str!("project.cjs")),
    ("channel.cjs", include_str!("channel.cjs")),
    ("selection.cjs", include_str!("selection.cjs")),
    ("preload.cjs", include_str!("preload.cjs")),
    ("nested.cjs", include_str!("nested.cjs")),
    ("ava.cjs", include_str!("ava.cjs")),
    ("ava-worker.cjs", include_str!("ava-worker.cjs")),
    ("jasmine.cjs", include_str!("jasmine.cjs")),
    ("jest.cjs", include_str!("jest.cjs")),
    ("mocha.cjs", include_str!("mocha.cjs")),
    ("node.cjs", include_str!("node.cjs")),
    ("tap.cjs", include_str!("tap.cjs")),
    ("tape.cjs", include_str!("tape.cjs")),
    ("uvu.cjs", include_str!("uvu.cjs")),
    ("vitest.cjs", include_str!("vitest.cjs")),
];

pub struct Script {
    name: &'static str,
    /// How a person starts it.
    words: &'static [&'static str],
}

pub const AVA: Script = Script { name: "ava", words: &["npx", "ava"] };
pub const JASMINE: Script = Script { name: "jasmine", words: &["npx", "jasmine"] };
pub const JEST: Script = Script { name: "jest", words: &["npx", "jest", "--runTestsByPath"] };
pub const MOCHA: Script = Script { name: "mocha", words: &["npx", "mocha"] };
pub const NODE: Script = Script { name: "node", words: &["node", "--test"] };
pub const TAP: Script = Script { name: "tap", words: &["npx", "tap"] };
pub const TAPE: Script = Script { name: "tape", words: &["npx", "tape"] };
/// Its own command takes a folder and a pattern, but each of its files is a program.
pub const UVU: Script = Script { name: "uvu", words: &["node", "--test"] };
pub const VITEST: Script = Script { name: "vitest", words: &["npx", "vitest", "run"] };

impl Launcher for Script {
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()> {
        command.args = vec!["node".into(), round.supply(SCRIPTS, command)?];
        let project = match &round.session.environment.ecosystem {
            Ecosystem::Node(node) => node.project.as_str(),
            _ => "",
        };
        let mut selection = round.session.selection.filter();
        if round.session.collect_only {
            selection.only = Some(BTreeSet::new());
        }
        command.stdin = serde_json::to_vec(&json!({
            "token": round.token,
            "runner": self.name,
            "project": project,
            "files": round.files,
            "finished": round.finished,
            "selection": selection,
            // The frameworks' own few seconds would fail sound tests on a busy machine.
            "patience": (round.session.test_timeout / 4).as_millis().max(5000),
        }))?;
        Ok(())
    }

    fn id_part(&self, file: &str) -> String {
        format!("{file}::")
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let words = self.words.iter().copied().chain(files.iter().map(String::as_str));
        shlex::try_join(words).unwrap_or_default()
    }
}
