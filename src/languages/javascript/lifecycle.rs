//! Runs the install scripts of chosen dependencies, on a copy of an install that ran none.
//!
//! The copy is all that they can write, and it shares no file with a package manager's cache.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use super::{MANAGER_FOLDER, Node, install};
use crate::languages::environment::download::{Attempt, Downloader};
use crate::languages::environment::toolchain::Toolchain;
use crate::sandbox::files::{is_folder, lock, open_regular, read_text, remove};

/// An installed package that has install scripts.
pub struct Scripted {
    pub name: String,
    /// Whether it has an addon to compile, and none that is compiled already.
    pub compiles: bool,
    folder: String,
    commands: Vec<&'static str>,
}

/// Those in the install `root`, the innermost first, since the outer ones may need them.
pub fn find(root: &Path) -> Vec<Scripted> {
    let walk = WalkDir::new(root).sort_by_file_name().contents_first(true);
    let folders = walk.into_iter().flatten().filter(|entry| entry.file_type().is_dir());
    folders.filter_map(|entry| scripted(root, entry.path())).collect()
}

fn scripted(root: &Path, path: &Path) -> Option<Scripted> {
    let folder = path.strip_prefix(root).ok()?.to_str()?;
    let name = folder.rsplit_once("node_modules/")?.1;
    if !is_package_name(name) || folder.starts_with(MANAGER_FOLDER) {
        return None;
    }
    let manifest = read_text(open_regular(&path.join("package.json"))?, 1 << 20)?;
    let manifest: Value = serde_json::from_str(&manifest).ok()?;
    let has = |script: &str| manifest["scripts"][script].is_string();
    let has_addon = path.join("binding.gyp").exists() && manifest["gypfile"] != false;
    // npm runs the other two around `install`.
    let steps = [
        (has("install"), "npm run install"),
        (!has("install") && has("preinstall"), "npm run preinstall"),
        (!has("install") && !has("preinstall") && has_addon, "npx -c 'node-gyp rebuild'"),
        (!has("install") && has("postinstall"), "npm run postinstall"),
    ];
    let commands: Vec<&str> = steps.iter().filter(|step| step.0).map(|step| step.1).collect();
    let compiles = has_addon && !path.join("prebuilds").exists();
    let (name, folder) = (name.to_owned(), folder.to_owned());
    (!commands.is_empty()).then_some(Scripted { name, compiles, folder, commands })
}

pub fn is_package_name(name: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match name.strip_prefix('@').and_then(|name| name.split_once('/')) {
        Some((scope, name)) => is_word(scope) && is_word(name),
        None => is_word(name),
    }
}

/// `wanted` with only those of its scripts that work. `plain` is its install without any.
pub fn resolve(
    wanted: &Node,
    plain: &Path,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<Node>> {
    let remembered = downloader.folder.join(format!("resolved/scripts-{}.json", wanted.key()));
    let _resolving = lock(&remembered.with_extension("lock"))?;
    let known = fs::read(&remembered).ok().and_then(|json| serde_json::from_slice(&json).ok());
    if let Some(scripts) = known {
        return Ok(Ok(Node { scripts, ..wanted.clone() }));
    }
    let partial = remembered.with_extension("partial");
    let mut failures = run(wanted, plain, &partial, toolchain, downloader)?;
    let mut node = wanted.clone();
    node.scripts.retain(|name| failures.iter().all(|(failed, _)| failed != name));
    // What a failed script left behind would be missing from the same environment elsewhere.
    if failures.is_empty() {
        let folder = node.folder(downloader);
        let _installing = lock(&folder.with_extension("lock"))?;
        if !is_folder(&folder) {
            install::keep(&partial, &folder, downloader)?;
        }
    }
    remove(&partial);
    if let Some((_, why)) = failures.pop().filter(|_| node.scripts.is_empty()) {
        return Ok(Err(why));
    }
    fs::write(remembered, serde_json::to_vec(&node.scripts)?)?;
    Ok(Ok(node))
}

/// A new folder with the install of `node`, all of whose scripts must work.
pub fn install(
    node: &Node,
    plain: &Path,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<PathBuf>> {
    let partial = node.folder(downloader).with_extension("partial");
    let Some((_, why)) = run(node, plain, &partial, toolchain, downloader)?.pop() else {
        return Ok(Ok(partial));
    };
    remove(&partial);
    Ok(Err(why))
}

/// Gives each package whose scripts failed, and why.
fn run(
    node: &Node,
    plain: &Path,
    partial: &Path,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Vec<(String, String)>> {
    remove(partial);
    let copied = process::Command::new("cp").arg("-a").args([plain, partial]).status()?;
    ensure!(copied.success(), "{} could not be copied", plain.display());
    let mut failures = Vec::new();
    for package in find(partial).into_iter().filter(|found| node.scripts.contains(&found.name)) {
        let folder = shlex::try_quote(&package.folder)?;
        let script = format!("cd ./{folder} && {}", package.commands.join(" && "));
        let mut command = downloader.command(&script, partial, toolchain);
        node.manager.configure(&mut command);
        command.set("npm_config_registry", install::registry());
        command.set("npm_config_ignore_scripts", "false");
        // Or else node-gyp would download the headers.
        if let Some(root) = toolchain.mount_headers(&mut command) {
            command.set("npm_config_nodedir", root.display().to_string());
        }
        // A download from a host that is out of reach reads like a passing fault, and is none.
        let ran = downloader.run(&command).unwrap_or_else(|error| Err(error.to_string()));
        if let Err(why) = ran {
            let why = format!("the install script of {} failed: {why}", package.name);
            failures.push((package.name, why));
        }
    }
    Ok(failures)
}

/// The names of those that `is_wanted`.
pub fn names(packages: &[Scripted], is_wanted: impl Fn(&Scripted) -> bool) -> BTreeSet<String> {
    packages.iter().filter(|found| is_wanted(found)).map(|found| found.name.clone()).collect()
}
