//! Go's tests, as `go test -json` runs them: a compiled package under `test2json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Deserialize;

use super::modules::{BUILD_CACHE, Go, directive};
use crate::git::paths::{file_name, folders, parent};
use crate::languages::Ecosystem;
use crate::languages::runner::compiled::{Bench, Case, Compiled, command_in};
use crate::model::report::TestOutcome;
use crate::sandbox::Command;
use crate::sandbox::files::{folder_within, open_regular, read_text, remove};

const PROGRAMS: &str = "/opt/foresight/programs";
const CACHE: &str = "/opt/foresight/go-build";

/// From this series on, a test's report is marked off from what it prints.
const FRAMED: u32 = 20;

pub struct GoTest;

impl Compiled for GoTest {
    fn collect(&self, bench: &mut Bench) -> Result<Vec<Case>> {
        let session = bench.session;
        let Ecosystem::Go(go) = &session.environment.ecosystem else {
            bail!("Go's tests need a Go environment");
        };
        let programs = session.scratch.join("programs");
        fs::create_dir_all(&programs)?;
        let inside = session.sandbox.inside(&programs, PROGRAMS).display().to_string();
        // Compiling runs none of the repository's code, so states can share its cache.
        let (mut compiler, mut tester) = (bench.base.clone(), bench.base.clone());
        let cache = fs::read_link(session.scratch.join(BUILD_CACHE))?;
        compiler.writable(&cache, CACHE);
        compiler.set("GOCACHE", session.sandbox.inside(&cache, CACHE).display().to_string());
        compiler.writable(&programs, PROGRAMS);
        tester.read_only(&programs, PROGRAMS);

        let converter = format!("{inside}/test2json");
        let copy = r#"cd / && cp "$(GOFLAGS= go tool -n test2json)" "$0""#;
        let (copied, output) =
            bench.prepare(&command_in(&compiler, "", &["sh", "-c", copy, &converter]))?;
        anyhow::ensure!(copied, "this Go has no test2json: {output}");

        let mut packages: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
        for file in session.files {
            let source = in_tree(session.tree, file).and_then(|path| open_regular(&path));
            let source = source.and_then(|source| read_text(source, 64 << 20)).unwrap_or_default();
            packages.entry(parent(file)).or_default().insert(file, source);
        }
        let program = |index: usize| format!("{inside}/{index}.test");
        for (index, (folder, files)) in packages.iter_mut().enumerate() {
            compile(bench, &compiler, folder, files, &program(index))?;
        }

        let verbose = if go.series >= FRAMED { "-test.v=test2json" } else { "-test.v" };
        let mut cases = Vec::new();
        for (index, (folder, files)) in packages.iter().enumerate().filter(|p| !p.1.1.is_empty()) {
            let program = program(index);
            let (started, listed) =
                bench.prepare(&command_in(&tester, folder, &[&program, "-test.list=."]))?;
            let names: BTreeSet<&str> = listed.lines().filter(|_| started).collect();
            for (file, source) in files {
                let tests: Vec<&str> =
                    test_names(source).filter(|name| names.contains(name)).collect();
                if tests.is_empty() && test_names(source).next().is_some() {
                    bench.uncollected(
                        file,
                        if started { "its package lists none of its tests" } else { &listed },
                    );
                }
                for name in tests {
                    let only = format!("-test.run=^{name}$");
                    let args = [&converter, &program, verbose, "-test.paniconexit0", &only];
                    let (class, command) =
                        (import_path(go, folder), command_in(&tester, folder, &args));
                    cases.push(Case { class, name: name.into(), file: (*file).into(), command });
                }
            }
        }
        Ok(cases)
    }

    fn read(&self, name: &str, output: &str) -> (Option<TestOutcome>, String) {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        struct Event {
            action: String,
            test: String,
            output: String,
        }
        let (mut worst, mut printed) = (None, String::new());
        let mut events: Vec<Event> =
            output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        // The last verdict is only the exit status, under the name of whichever test was running.
        events.pop_if(|event| event.action != "output");
        for event in events {
            worst = worst.max(match &*event.action {
                "pass" if event.test == name => Some(TestOutcome::Passed),
                "skip" if event.test == name => Some(TestOutcome::Skipped),
                "fail" if event.test == name => Some(TestOutcome::Failed),
                // Unmarked, the verdict runs on from a line that the test has left open.
                _ if event.output.contains(&format!("--- PASS: {name} (")) => {
                    Some(TestOutcome::Passed)
                }
                _ => None,
            });
            if !["=== ", "--- PASS"].iter().any(|mark| event.output.trim_start().starts_with(mark))
            {
                printed += &event.output;
            }
        }
        (worst, printed)
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let packages: BTreeSet<String> = files.iter().map(|f| format!("./{}", parent(f))).collect();
        let words = ["go", "test", "-json", "-vet=off"].into_iter();
        shlex::try_join(words.chain(packages.iter().map(String::as_str))).unwrap_or_default()
    }
}

/// Compiles a package's tests, and leaves in `files` those that are in the program. A test file
/// that does not compile is taken out of the tree, so that it does not cost the others their tests.
fn compile(
    bench: &mut Bench,
    compiler: &Command,
    folder: &str,
    files: &mut BTreeMap<&str, String>,
    program: &str,
) -> Result<()> {
    let tree = bench.session.tree;
    let args = ["go", "test", "-c", "-vet=off", "-gcflags=-e", "-ldflags=-w", "-o", program, "."];
    let mut set_aside = String::new();
    while !files.is_empty() {
        let (compiled, output) = bench.prepare(&command_in(compiler, folder, &args))?;
        if compiled {
            break;
        }
        let mut errors: BTreeMap<String, String> = BTreeMap::new();
        for line in output.lines() {
            if let Some((stem, _)) = line.split_once("_test.go:") {
                let file = Path::new(folder).join(format!("{}_test.go", file_name(stem)));
                *errors.entry(file.display().to_string()).or_default() += &format!("{line}\n");
            }
        }
        let broken: Vec<PathBuf> = errors.keys().filter_map(|file| in_tree(tree, file)).collect();
        broken.iter().for_each(|path| remove(path));
        files.retain(|file, _| {
            let message = errors.get(*file).or(broken.is_empty().then_some(&output));
            // The file may only miss a helper that went with another.
            message.inspect(|own| bench.uncollected(file, &format!("{set_aside}{own}"))).is_none()
        });
        set_aside.extend(errors.values().filter_map(|lines| lines.split_inclusive('\n').next()));
    }
    Ok(())
}

/// The place of an existing file, unless the way to it follows a link.
fn in_tree(tree: &Path, file: &str) -> Option<PathBuf> {
    let path = folder_within(tree, Path::new(parent(file)))?.join(file_name(file));
    path.symlink_metadata().is_ok().then_some(path)
}

fn test_names(source: &str) -> impl Iterator<Item = &str> {
    let functions =
        source.lines().filter_map(|line| Some(line.strip_prefix("func ")?.split_once('(')?.0));
    functions.map(str::trim).filter(|name| {
        *name != "TestMain" && ["Test", "Example", "Fuzz"].iter().any(|kind| name.starts_with(kind))
    })
}

fn import_path(go: &Go, folder: &str) -> String {
    let within = format!("{folder}/");
    let named = folders(&within).rev().chain([""]).find_map(|root| {
        let manifest = go.files.get(Path::new(root).join("go.mod").to_str()?)?;
        Some(format!(
            "{}/{}",
            directive(manifest, "module")?,
            folder[root.len()..].trim_matches('/')
        ))
    });
    named.as_deref().unwrap_or(folder).trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_passes_no_test_that_its_output_does_not_name() {
        let output = r#"{"Action":"run","Test":"TestA"}
{"Action":"output","Test":"TestA","Output":"    a_test.go:9: fine\n"}
{"Action":"output","Test":"TestA","Output":"--- PASS: TestA (0.00s)\n"}
{"Action":"pass","Test":"TestA"}
{"Action":"fail","Test":"TestA/sub"}
{"Action":"pass"}"#;
        crate::engine::fuzz::run(&[output], |text| {
            GoTest.read("TestA", text);
            assert_ne!(GoTest.read("TestZ", text).0, Some(TestOutcome::Passed));
        });
    }
}
