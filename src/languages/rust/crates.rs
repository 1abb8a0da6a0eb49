//! Rust: a toolchain, and the crates that the commit's manifests ask for, compiled once.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Result, anyhow, ensure};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::TOOL;
use super::runner::CargoTest;
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::git::commit::Commit;
use crate::git::files::Files;
use crate::git::paths::{file_name, folders, join, normal, parent};
use crate::languages::environment::Locked;
use crate::languages::environment::download::{Attempt, Downloader, is_inner_path, script_in};
use crate::languages::environment::search::Search;
use crate::languages::environment::toolchain::Toolchain;
use crate::languages::environment::{Environment, Inferred, Installed, Request};
use crate::languages::runner::compiled::Compiled;
use crate::languages::{Ecosystem, layout};
use crate::sandbox::files::{
    Scratch, folder_within, is_folder, lock, read_within, remove, scratch, write_within,
};
use crate::sandbox::{Command, Sandbox};

const HOME: &str = "/opt/foresight/cargo";
const VENDORED: &str = "/opt/foresight/crates";
const TARGET: &str = "/opt/foresight/target";
const MANIFEST: &str = "Cargo.toml";
const LOCK: &str = "Cargo.lock";
const SETTINGS: [&str; 2] = ["config.toml", "config"];

/// The path is relative to the folder above Cargo's home.
const USE_VENDORED: &str =
    "[source.crates-io]\nreplace-with = 'foresight'\n[source.foresight]\ndirectory = 'vendor'\n";

/// From here on, Cargo reads the index over HTTP and not by cloning it.
const OLDEST: u32 = 70;

/// Beyond the shallowest of them, manifests are input to tests.
const MAX_MANIFESTS: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cargo {
    pub series: u32,
    /// The manifests and Cargo's settings. All states get these, so a patch cannot swap a target.
    files: BTreeMap<String, String>,
    pub lock: String,
    /// The workspace's folder.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub root: String,
    /// Whether tests within source files are restored and run. Not so in older environments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inline_tests: bool,
}

/// Where the versions of the crates come from.
enum Versions {
    Locked,
    AsOf(NaiveDate),
    Newest,
}

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let around =
        request.projects(&search.commit, |folder| search.commit.has(&join(folder, MANIFEST)));
    let Some(root) = workspace_root(&around, &search.commit) else {
        search.tried.push(format!("there is no {MANIFEST} in a folder around the tests"));
        return Ok(search.finish());
    };
    let toolchain = toolchain(&search)?;
    for versions in Versions::to_try(&search, &root) {
        let (name, locked) = versions.lock(&search, &root, &toolchain)?;
        let is_test = |path: &str| path.ends_with(".rs") && file_name(parent(path)) == "tests";
        search.attempt(
            format!("{toolchain}, {name}"),
            locked.map(Ecosystem::Cargo),
            None,
            is_test,
        )?;
        // A file that is left over needs a feature or a nightly, more often than other versions.
        if search.has_tests() {
            break;
        }
    }
    Ok(search.finish())
}

/// The crates of the one in `folder`, which is part of a project in another language.
pub fn lock_part(request: &Request, folder: &str) -> Result<Attempt<Cargo>> {
    let search = Search::new(request)?;
    let mut around = Vec::from_iter(down_to(folder).map(str::to_owned));
    around.retain(|folder| search.commit.has(&join(folder, MANIFEST)));
    around.reverse();
    let mut locked = Err(format!("there is no {MANIFEST} in `{folder}`"));
    if let Some(root) = workspace_root(&around, &search.commit) {
        let toolchain = toolchain(&search)?;
        for versions in Versions::to_try(&search, &root) {
            locked = versions.lock(&search, &root, &toolchain)?.1;
            if locked.is_ok() {
                break;
            }
        }
    }
    Ok(locked)
}

/// Old code compiles with a new Rust, and only a new Cargo can resolve as of a day.
fn toolchain(search: &Search) -> Result<Toolchain> {
    let context = search.request.context;
    let installed = || Some(TOOL.installed(context).first()?.series);
    let series = search.chosen_series(&TOOL)?.or_else(|| installed().filter(|s| *s >= OLDEST));
    TOOL.require(series.unwrap_or_else(|| series_on(search.commit.date()).max(OLDEST)), context)
}

impl Versions {
    fn to_try(search: &Search, root: &str) -> Vec<Self> {
        let has_lock = search.commit.has(&join(root, LOCK)) && search.custom.as_of.is_none();
        let day = search.custom.as_of.unwrap_or(search.commit.date());
        has_lock
            .then_some(Self::Locked)
            .into_iter()
            .chain([Self::AsOf(day), Self::Newest])
            .collect()
    }

    /// Downloads them, and gives their description with the result.
    fn lock(
        self,
        search: &Search,
        root: &str,
        toolchain: &Toolchain,
    ) -> Result<(String, Attempt<Cargo>)> {
        let (name, script) = match self {
            Self::Locked => ("the lock file".to_owned(), "cargo fetch".to_owned()),
            Self::AsOf(day) => (
                format!("crates as of {day}"),
                format!(
                    "RUSTC_BOOTSTRAP=1 cargo generate-lockfile -Zunstable-options \
                     --publish-time {day}T23:59:59Z && cargo fetch"
                ),
            ),
            Self::Newest => {
                ("today's crates".to_owned(), "cargo generate-lockfile && cargo fetch".to_owned())
            }
        };
        let lock = matches!(self, Self::Locked).then(|| search.commit.read(&join(root, LOCK)));
        let (files, lock) = (cargo_files(&search.commit, root), lock.unwrap_or_default());
        let cargo = Cargo {
            series: toolchain.series,
            files,
            lock,
            root: root.to_owned(),
            inline_tests: true,
        };
        let tree = cargo.skeleton(&search.downloader)?;
        let locked = fetch(&script, tree.path(), root, toolchain, &search.downloader)?;
        Ok((name, locked.map(|lock| Cargo { lock, ..cargo })))
    }
}

/// Rust has a release every six weeks; 1.70 is that of 1 June 2023.
fn series_on(day: NaiveDate) -> u32 {
    let since = day - NaiveDate::from_ymd_opt(2023, 6, 1).unwrap_or_default();
    OLDEST + u32::try_from(since.num_weeks() / 6).unwrap_or_default()
}

/// The folder of the workspace of the first crate `around`, or of that crate if it stands alone.
fn workspace_root(around: &[String], commit: &Commit) -> Option<String> {
    let own = around.first()?;
    let is_its_workspace = |folder: &&String| {
        let manifest = commit.read(&join(folder, MANIFEST)).parse::<toml::Table>();
        manifest.unwrap_or_default().get("workspace").is_some_and(|workspace| {
            let excluded = workspace.get("exclude").and_then(toml::Value::as_array);
            let excluded = excluded.into_iter().flatten().filter_map(toml::Value::as_str);
            let mut excluded = excluded.filter_map(|path| normal(&join(folder, path)));
            !excluded.any(|path| Path::new(own).starts_with(path))
        })
    };
    Some(around.iter().find(is_its_workspace).unwrap_or(own).clone())
}

/// The folders whose settings are in force in `root`.
fn down_to(root: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(folders(root)).chain(Some(root).filter(|root| !root.is_empty()))
}

/// Manifests outside `root` are among them, since a path dependency may lead there.
fn cargo_files(commit: &Commit, root: &str) -> BTreeMap<String, String> {
    let is_in_force = |path: &&str| {
        file_name(path) == MANIFEST || down_to(root).any(|folder| folder == parent(parent(path)))
    };
    let mut paths: Vec<&str> =
        commit.paths().filter(|path| is_cargo_file(path)).filter(is_in_force).collect();
    paths.sort_by_key(|path| (!Path::new(path).starts_with(root), path.matches('/').count()));
    paths.into_iter().take(MAX_MANIFESTS).map(|path| (path.into(), commit.read(path))).collect()
}

fn is_cargo_file(path: &str) -> bool {
    let is_settings = file_name(parent(path)) == ".cargo" && SETTINGS.contains(&file_name(path));
    is_inner_path(path) && (file_name(path) == MANIFEST || is_settings)
}

/// A manifest less some tables and some keys of its package: Cargo refuses one that names a
/// missing file.
fn without(manifest: &str, tables: &[&str], keys: &[&str]) -> String {
    let Ok(whole) = manifest.parse::<toml::Table>() else { return manifest.to_owned() };
    let mut rest = whole.clone();
    rest.retain(|name, _| !tables.contains(&name));
    if let Some(package) = rest.get_mut("package").and_then(toml::Value::as_table_mut) {
        package.retain(|name, _| !keys.contains(&name));
    }
    if rest == whole { manifest.to_owned() } else { rest.to_string() }
}

/// Runs a script that downloads into the repository's Cargo home, and gives the lock it leaves.
fn fetch(
    script: &str,
    tree: &Path,
    root: &str,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<String>> {
    let home = downloader.folder.join("cargo");
    fs::create_dir_all(&home)?;
    let mut command = downloader.command(&script_in(root, script), tree, toolchain);
    command.writable(&home, HOME);
    command.set("CARGO_HOME", downloader.sandbox.inside(&home, HOME).display().to_string());
    command.set("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback");
    // Unlike Cargo's own, this git can be told to refuse at once.
    command.set("CARGO_NET_GIT_FETCH_WITH_CLI", "true");
    if let Some(bundle) = command.env.get("SSL_CERT_FILE").cloned() {
        command.set("CARGO_HTTP_CAINFO", bundle);
    }
    Ok(downloader
        .run(&command)?
        .and_then(|()| read_within(tree, &join(root, LOCK)).ok_or("Cargo wrote no lock".into())))
}

impl Locked for Cargo {
    fn check(&self) -> Result<(), String> {
        if !self.root.is_empty() && !self.files.contains_key(&join(&self.root, MANIFEST)) {
            return Err(format!("`{}` is no workspace of Cargo's", self.root));
        }
        match self.files.keys().find(|path| !is_cargo_file(path)) {
            Some(path) => Err(format!("`{path}` is not one of Cargo's files")),
            None => Ok(()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let downloader = &Downloader::new(&environment.repo, sandbox, context)?;
        let toolchain = TOOL.require(self.series, downloader.context)?;
        let vendored = downloader.folder.join("crates").join(digest(&self.lock));
        let name = digest(&(self, &environment.variables));
        let compiled = downloader.folder.join("targets").join(name);
        let crates = Crates { cargo: self, toolchain, vendored, compiled };
        let _installing = lock(&crates.vendored.with_extension("lock"))?;
        if !is_folder(&crates.vendored) {
            crates.vendor(downloader)?;
        }
        match environment.ecosystem {
            _ if is_folder(&crates.compiled) => {}
            Ecosystem::Cargo(_) => crates.compile_dependencies(environment, downloader)?,
            // Another language's backend compiles with settings of its own.
            _ => fs::create_dir_all(&crates.compiled)?,
        }
        Ok(Box::new(crates))
    }

    fn interpreter(&self) -> String {
        TOOL.name(self.series)
    }

    fn lock(&self) -> String {
        self.lock.clone()
    }

    fn imposes(&self, path: &str, _tree: &Files) -> bool {
        self.files.contains_key(path)
    }

    fn install_cmd(&self) -> String {
        let lock = shlex::try_quote(&self.lock).unwrap_or_default();
        script_in(&self.root, &format!("printf %s {lock} > {LOCK} && cargo fetch"))
    }

    fn test_cmd(&self, files: &[String]) -> Option<String> {
        Some(script_in(&self.root, &CargoTest.test_cmd(files)))
    }
}

impl Cargo {
    /// Gives a state's tree the environment's manifests and settings.
    pub fn impose(&self, tree: &Path) -> Result<()> {
        for folder in down_to(&self.root).filter_map(|folder| folder_within(tree, folder.as_ref()))
        {
            remove(&folder.join(".cargo"));
            fs::create_dir(folder.join(".cargo"))?;
        }
        for (path, text) in self.files.iter().filter(|(path, _)| !layout::is_test_side(path)) {
            write_within(tree, path, &without(text, &["example", "bench"], &[]))?;
        }
        Ok(())
    }

    /// The workspace with empty libraries in place of its code.
    fn skeleton(&self, downloader: &Downloader) -> Result<Scratch> {
        let tree = scratch(downloader.context)?;
        for (path, text) in self.files.iter().filter(|(path, _)| file_name(path) == MANIFEST) {
            let targets = ["lib", "bin", "test", "example", "bench"];
            let text = without(text, &targets, &["build", "links", "default-run"]);
            let sources = tree.path().join(parent(path)).join("src");
            fs::create_dir_all(&sources)?;
            fs::write(sources.join("lib.rs"), "")?;
            fs::write(tree.path().join(path), text)?;
        }
        if !self.lock.is_empty() {
            fs::write(tree.path().join(&self.root).join(LOCK), &self.lock)?;
        }
        Ok(tree)
    }
}

pub(super) struct Crates<'a> {
    cargo: &'a Cargo,
    toolchain: Toolchain,
    /// The locked crates, and a Cargo home that names them. The repository's own home would show
    /// an agent what later commits have downloaded.
    vendored: PathBuf,
    /// A target folder with the dependencies alone, of which each state gets a copy.
    compiled: PathBuf,
}

impl Crates<'_> {
    fn vendor(&self, downloader: &Downloader) -> Result<()> {
        let tree = self.cargo.skeleton(downloader)?;
        let root = &self.cargo.root;
        let partial = tree.path().join(root).join(".foresight");
        fs::create_dir_all(partial.join("vendor"))?;
        fs::create_dir_all(partial.join("home"))?;
        fs::write(partial.join("home/config.toml"), USE_VENDORED)?;
        fetch("cargo vendor .foresight/vendor", tree.path(), root, &self.toolchain, downloader)?
            .map_err(|why| anyhow!("the locked crates could not be downloaded: {why}"))?;
        // Cargo removes the folder if there is nothing to put in it.
        fs::create_dir_all(partial.join("vendor"))?;
        Ok(fs::rename(partial, &self.vendored)?)
    }

    /// Only saves time: what does not compile here fails again in each state, and is reported there.
    fn compile_dependencies(
        &self,
        environment: &Environment,
        downloader: &Downloader,
    ) -> Result<()> {
        let tree = self.cargo.skeleton(downloader)?;
        let partial = self.compiled.with_extension("partial");
        remove(&partial);
        fs::create_dir_all(&partial)?;
        let run = |script: &str| {
            let script = script_in(&self.cargo.root, script);
            let mut command = downloader.command(&script, tree.path(), &self.toolchain);
            command.env.extend(environment.variables.clone());
            self.configure(downloader.sandbox, &partial, &mut command);
            downloader.run_offline(&command)
        };
        let _ = run("cargo test --no-run --workspace");
        // Cargo goes by file times, and might take the empty libraries for a state's own.
        let lock: toml::Table = self.cargo.lock.parse().unwrap_or_default();
        let packages = lock.get("package").and_then(toml::Value::as_array).into_iter().flatten();
        let own = packages.filter(|package| package.get("source").is_none());
        let names = own.filter_map(|package| package.get("name")?.as_str());
        let options = shlex::try_join(names.flat_map(|name| ["--package", name]))?;
        if run(&format!("cargo clean {options}"))?.is_err() {
            remove(&partial);
        }
        fs::create_dir_all(&partial)?;
        Ok(fs::rename(partial, &self.compiled)?)
    }

    fn configure(&self, sandbox: &Sandbox, target: &Path, command: &mut Command) {
        command.read_only(&self.vendored, VENDORED);
        command.writable(target, TARGET);
        let home = sandbox.inside(&self.vendored, VENDORED).join("home");
        command.set("CARGO_HOME", home.display().to_string());
        command.set("CARGO_TARGET_DIR", sandbox.inside(target, TARGET).display().to_string());
        for (name, value) in [
            ("CARGO_NET_OFFLINE", "true"),
            ("CARGO_INCREMENTAL", "0"),
            ("CARGO_PROFILE_DEV_DEBUG", "0"),
            ("CARGO_PROFILE_TEST_DEBUG", "0"),
            // `#![deny(warnings)]` was written for an older compiler. This adds to a project's flags.
            ("CARGO_BUILD_RUSTFLAGS", "--cap-lints=warn"),
        ] {
            command.env.entry(name.into()).or_insert_with(|| value.into());
        }
    }
}

impl Installed for Crates<'_> {
    fn builds_outside_the_tree(&self) -> bool {
        true
    }

    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        write_within(tree, &join(&self.cargo.root, LOCK), &self.cargo.lock)?;
        // Compiling runs build scripts, which a patch can edit, so states share nothing writable.
        let target = scratch.join("target");
        remove(&target);
        let copied =
            process::Command::new("cp").arg("-a").args([&self.compiled, &target]).output()?;
        ensure!(copied.status.success(), "{}", String::from_utf8_lossy(&copied.stderr).trim());
        self.toolchain.mount(command);
        self.configure(sandbox, &target, command);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_series_is_the_last_released() {
        let on = |day: &str| super::series_on(day.parse().unwrap());
        assert_eq!(
            ["2018-01-01", "2023-07-12", "2023-07-13", "2025-02-20"].map(on),
            [70, 70, 71, 85]
        );
    }
}
