//! Go's tests, as `go test -json` runs them: a compiled package under `test2json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::events::Event;
use super::modules::{BUILD_CACHE, Go};
use super::{cgo, subtests};
use crate::git::paths::{file_name, join, parent};
use crate::languages::Ecosystem;
use crate::languages::runner::compiled::{Bench, Case, Compiled, Verdict, command_in};
use crate::model::report::TestOutcome;
use crate::sandbox::Command;
use crate::sandbox::files::{folder_within, read_within, remove};

const PROGRAMS: &str = "/opt/foresight/programs";
const CACHE: &str = "/opt/foresight/go-build";
const COMPILER_BYTES: u64 = 8 << 30;

/// From this series on, a test's report is marked off from what it prints, and subtests can be skipped.
pub const FRAMED: u32 = 20;

pub struct GoTest;

impl Compiled for GoTest {
    fn collect(&self, bench: &mut Bench) -> Result<Vec<Case>> {
        let session = bench.session;
        let go = environment(bench)?;
        let programs = session.scratch.join("programs");
        fs::create_dir_all(&programs)?;
        let inside = session.sandbox.inside(&programs, PROGRAMS).display().to_string();
        // Compiling runs none of the repository's code, so states can share its cache.
        let (mut compiler, mut tester) = (bench.base.clone(), bench.base.clone());
        let cache = fs::read_link(session.scratch.join(BUILD_CACHE))?;
        compiler.writable(&cache, CACHE);
        compiler.set("GOCACHE", session.sandbox.inside(&cache, CACHE).display().to_string());
        compiler.writable(&programs, PROGRAMS);
        // Compiling is no test, and one generated package can take gigabytes. Much of its time goes to
        // collecting garbage.
        compiler.limits.memory_bytes = compiler.limits.memory_bytes.max(COMPILER_BYTES);
        compiler.set("GOGC", "400");
        compiler.set("GOMEMLIMIT", (compiler.limits.memory_bytes / 3).to_string());
        tester.read_only(&programs, PROGRAMS);

        let converter = format!("{inside}/test2json");
        let copy = r#"cd / && cp "$(GOFLAGS= go tool -n test2json)" "$0""#;
        let (copied, output) =
            bench.prepare(&command_in(&compiler, "", &["sh", "-c", copy, &converter]))?;
        anyhow::ensure!(copied, "this Go has no test2json: {output}");

        let mut packages: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
        let is_wanted = |file: &&String| {
            session.selection.reaches(&format!("{}::", go.import_path(parent(file))))
        };
        for file in session.files.iter().filter(is_wanted) {
            let source = read_within(session.tree, file).unwrap_or_default();
            packages.entry(parent(file)).or_default().insert(file, source);
        }
        let program = |index: usize| format!("{inside}/{index}.test");
        let salts = if go.cgo { cgo::keep_out_of_cache(session.tree)? } else { Vec::new() };
        for (index, (folder, files)) in packages.iter_mut().enumerate() {
            let mut compiler = compiler.clone();
            enter_workspace(bench, go, folder, &mut compiler)?;
            compile(bench, &compiler, folder, files, &program(index))?;
        }
        salts.iter().for_each(|path| remove(path));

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
                        (go.import_path(folder), command_in(&tester, folder, &args));
                    cases.push(Case { class, name: name.into(), file: (*file).into(), command });
                }
            }
        }
        Ok(cases)
    }

    fn read(&self, name: &str, output: &str) -> (Option<TestOutcome>, String) {
        let (mut worst, mut printed) = (None, String::new());
        for event in Event::all(output, true) {
            // Unmarked, the verdict runs on from a line that the test has left open.
            let runs_on = event.output.contains(&format!("--- PASS: {name} ("));
            let verdict = event.verdict().filter(|_| event.test == name);
            worst = worst.max(verdict.or(runs_on.then_some(TestOutcome::Passed)));
            printed += event.printed();
        }
        (worst, printed)
    }

    fn test(&self, bench: &mut Bench, case: &Case) -> Result<Vec<Verdict>> {
        match environment(bench)? {
            go if go.subtests => subtests::run(bench, case, go.series >= FRAMED),
            _ => Ok(vec![bench.test(self, case)?.0]),
        }
    }

    fn test_cmd(&self, files: &[String]) -> String {
        let packages: BTreeSet<String> = files.iter().map(|f| format!("./{}", parent(f))).collect();
        let words = ["go", "test", "-json", "-vet=off"].into_iter();
        shlex::try_join(words.chain(packages.iter().map(String::as_str))).unwrap_or_default()
    }
}

fn environment<'a>(bench: &Bench<'a>) -> Result<&'a Go> {
    match &bench.session.environment.ecosystem {
        Ecosystem::Go(go) => Ok(go),
        _ => bail!("Go's tests need a Go environment"),
    }
}

/// Go refuses a module that its `go.work` does not list, and all if that lists one which is missing.
fn enter_workspace(bench: &mut Bench, go: &Go, folder: &str, compiler: &mut Command) -> Result<()> {
    let Some(workspace) = go.workspace_of(folder) else {
        if go.workspace_around(folder).is_some() {
            compiler.set("GOWORK", "off");
        }
        return Ok(());
    };
    for (spelt, member) in go.members(workspace) {
        if in_tree(bench.session.tree, &join(&member, "go.mod")).is_none() {
            let args = ["go", "work", "edit", &format!("-dropuse={spelt}")];
            bench.prepare(&command_in(compiler, workspace, &args))?;
        }
    }
    Ok(())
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
    let flags = ["-gcflags=all=-dwarf=false", "-gcflags=-dwarf=false -e", "-ldflags=-w"];
    let args =
        [&["go", "test", "-c", "-vet=off", "-p=2"], &flags[..], &["-o", program, "."]].concat();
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
            super::super::events::started("TestA", &Event::all(text, true));
            assert_ne!(GoTest.read("TestZ", text).0, Some(TestOutcome::Passed));
        });
    }
}
