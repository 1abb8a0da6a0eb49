//! Rust's tests: the programs that `cargo test --no-run` builds, with libtest's JSON report.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Cargo;
use super::inline::modules::{self, Module};
use super::set_aside::{Diagnostic, SetAside};
use crate::git::paths::parent;
use crate::languages::Ecosystem;
use crate::languages::runner::compiled::{Bench, Case, Compiled, command_in};
use crate::model::report::TestOutcome;
use crate::sandbox::files::read_within;

/// The compiler reports errors in phases, and a helper that is taken out brings more.
const MAX_COMPILATIONS: usize = 10;

pub struct CargoTest;

#[derive(Deserialize)]
struct Metadata {
    workspace_root: String,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    manifest_path: String,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    src_path: String,
    #[serde(default, rename = "required-features")]
    features: Vec<String>,
}

/// A target, with its paths as they are in the tree.
struct Crate<'a> {
    package: &'a Package,
    target: &'a Target,
    folder: &'a str,
    root: &'a str,
    /// Its files, if it is one whose tests stand among the code.
    modules: Vec<Module>,
}

impl Compiled for CargoTest {
    fn collect(&self, bench: &mut Bench) -> Result<Vec<Case>> {
        let (session, base) = (bench.session, bench.base);
        let Ecosystem::Cargo(cargo) = &session.environment.ecosystem else {
            bail!("Rust's tests need a Cargo environment");
        };
        cargo.impose(session.tree)?;
        let args = ["cargo", "metadata", "--no-deps", "--format-version=1"];
        let (_, output) = bench.prepare(&command_in(base, &cargo.root, &args))?;
        let Some(metadata) = messages::<Metadata>(&output).next() else {
            session.files.iter().for_each(|file| bench.uncollected(file, errors(&output)));
            return Ok(Vec::new());
        };
        let crates = metadata.crates(cargo, session.tree);
        let mut chosen: BTreeMap<usize, Vec<(&str, String)>> = BTreeMap::new();
        for file in session.files {
            match owner(&crates, file, session.tree) {
                Some((index, module)) => chosen.entry(index).or_default().push((file, module)),
                None => bench.uncollected(file, "it is part of no target of the workspace"),
            }
        }

        let mut cases = Vec::new();
        for (index, mut files) in chosen {
            let Crate { package, folder, root, ref modules, .. } = crates[index];
            let mut tester = base.clone();
            tester.set("CARGO_MANIFEST_DIR", parent(&package.manifest_path));
            tester.set("CARGO_PKG_NAME", &package.name);
            tester.set("CARGO_PKG_VERSION", &package.version);
            // libtest's JSON is unstable, and this is the switch for it on a stable toolchain.
            tester.set("RUSTC_BOOTSTRAP", "1");
            let (tree, reasons) = (session.tree, BTreeMap::new());
            let mut set_aside = SetAside { tree, root: &cargo.root, modules, reasons };
            let (program, listed) = match crates[index].compile(bench, &mut set_aside)? {
                Ok(program) => {
                    let list = command_in(&tester, folder, &[&program, "--list", "--format=terse"]);
                    let (started, listed) = bench.prepare(&list)?;
                    (started.then_some(program), listed)
                }
                Err(why) => (None, why),
            };
            let Some(program) = program else {
                files.iter().for_each(|(file, _)| bench.uncollected(file, &listed));
                continue;
            };
            for (file, _) in &files {
                set_aside.reasons.get(*file).inspect(|reason| bench.uncollected(file, reason));
            }
            // A test belongs to the innermost of the files that hold it.
            files.extend(modules.iter().map(|one| (one.file.as_str(), one.prefix.clone())));
            files.sort_by_key(|(_, module)| std::cmp::Reverse(module.len()));
            for name in listed.lines().filter_map(|line| line.strip_suffix(": test")) {
                if let Some((file, _)) = files.iter().find(|(_, module)| name.starts_with(module))
                    && session.files.iter().any(|chosen| chosen == file)
                {
                    let args = [&program, "-Zunstable-options", "--format=json", "--exact", name];
                    let (class, command) = (root.to_owned(), command_in(&tester, folder, &args));
                    cases.push(Case { class, name: name.into(), file: (*file).into(), command });
                }
            }
        }
        Ok(cases)
    }

    fn read(&self, name: &str, output: &str) -> (Option<TestOutcome>, String) {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Event {
            name: String,
            event: String,
            stdout: String,
            message: String,
        }
        let (mut worst, mut printed) = (None, String::new());
        for line in output.lines() {
            // What escapes libtest's capture may have left its line open.
            let (text, json) = line.split_at(line.find(r#"{ "type": ""#).unwrap_or(line.len()));
            printed.extend([text, if text.is_empty() { "" } else { "\n" }]);
            for event in messages::<Event>(json).filter(|event| event.name == name) {
                printed.extend([event.stdout, event.message]);
                worst = worst.max(match &*event.event {
                    "ok" => Some(TestOutcome::Passed),
                    "ignored" => Some(TestOutcome::Skipped),
                    "failed" => Some(TestOutcome::Failed),
                    _ => None,
                });
            }
        }
        (worst, printed)
    }

    /// Only Cargo knows which target holds a file, so this runs them all.
    fn test_cmd(&self, _files: &[String]) -> String {
        "cargo test --workspace --tests --no-fail-fast".to_owned()
    }
}

impl Metadata {
    fn crates(&self, cargo: &Cargo, tree: &Path) -> Vec<Crate<'_>> {
        let depth = Path::new(&cargo.root).components().count();
        let top = Path::new(&self.workspace_root).ancestors().nth(depth);
        let relative = |path| Path::new(path).strip_prefix(top?).ok()?.to_str();
        let targets = self.packages.iter().flat_map(|p| p.targets.iter().map(move |t| (p, t)));
        targets
            .filter(|(_, target)| target.kind != ["custom-build"])
            .filter_map(|(package, target)| {
                let (manifest, root) = (&package.manifest_path, &target.src_path);
                let (folder, root) = (parent(relative(manifest)?), relative(root)?);
                let modules = match cargo.inline_tests && target.kind != ["test"] {
                    true => modules::of_crate(root, |file| read_within(tree, file)),
                    false => Vec::new(),
                };
                Some(Crate { package, target, folder, root, modules })
            })
            .collect()
    }
}

impl Crate<'_> {
    /// The path of its test program, or the compiler's errors.
    fn compile(
        &self,
        bench: &mut Bench,
        set_aside: &mut SetAside,
    ) -> Result<Result<String, String>> {
        #[derive(Deserialize)]
        struct Artifact {
            target: Target,
            executable: String,
        }
        #[derive(Deserialize)]
        struct Message {
            message: Diagnostic,
        }
        let Target { name, kind, src_path, features } = self.target;
        let target = match kind.first().map(String::as_str) {
            Some(kind @ ("test" | "bin" | "example" | "bench")) => format!("--{kind}={name}"),
            _ => "--lib".to_owned(),
        };
        let features = format!("--features={}", features.join(","));
        let format = match self.modules.is_empty() {
            true => "--message-format=json-render-diagnostics",
            false => "--message-format=json",
        };
        // From the root, so that the only settings in force are the environment's.
        let manifest = format!("--manifest-path={}", self.package.manifest_path);
        let args = ["cargo", "test", "--no-run", "--quiet", format, &manifest, &target, &features];
        let mut why = String::new();
        for _ in 0..MAX_COMPILATIONS {
            let (compiled, output) =
                bench.prepare(&command_in(bench.base, set_aside.root, &args))?;
            let built = messages::<Artifact>(&output).filter(|a| a.target.src_path == *src_path);
            if let Some(artifact) = built.last().filter(|_| compiled) {
                return Ok(Ok(artifact.executable));
            }
            let found = messages::<Message>(&output).map(|line| line.message);
            let found: Vec<Diagnostic> = found.filter(|one| one.level == "error").collect();
            let rendered = found.iter().map(|error| error.rendered.as_str());
            let plain = output.lines().filter(|line| !line.starts_with('{'));
            why = rendered.chain(plain).collect::<Vec<_>>().join("\n");
            if !set_aside.take_out(&found)? {
                break;
            }
        }
        Ok(Err(errors(&why).to_owned()))
    }
}

/// The crate that `file` is the root or a module of, and what the names of its tests start with.
fn owner(crates: &[Crate], file: &str, tree: &Path) -> Option<(usize, String)> {
    if let Some(index) = crates.iter().position(|one| one.root == file) {
        return Some((index, String::new()));
    }
    let declared = crates.iter().enumerate().find_map(|(index, one)| {
        Some((index, one.modules.iter().find(|module| module.file == file)?.prefix.clone()))
    });
    // A macro may hold the declaration.
    declared.or_else(|| {
        crates.iter().enumerate().find_map(|(index, one)| {
            let within = Path::new(file).strip_prefix(parent(one.root)).ok()?.to_str()?;
            let module = within.strip_suffix(".rs")?.trim_end_matches("/mod");
            let declaration = format!("mod {};", module.split('/').next()?);
            let is_declared = read_within(tree, one.root)?.contains(&declaration);
            is_declared.then(|| (index, format!("{}::", module.replace('/', "::"))))
        })
    })
}

/// The lines of `output` that are a `T` in JSON.
fn messages<T: DeserializeOwned>(output: &str) -> impl Iterator<Item = T> {
    output.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Without the warnings that come first.
fn errors(output: &str) -> &str {
    match output.starts_with("error") {
        true => output,
        false => &output[output.find("\nerror").unwrap_or_default()..],
    }
}
