//! Runs a package manager on a folder that holds only manifests, without any package's scripts.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};

use super::managers::BINARY_LOCK;
use super::{CACHES, MANAGER_FOLDER, Manager, Node, lifecycle};
use crate::engine::digest;
use crate::git::paths::parent;
use crate::languages::environment::download::{Attempt, Downloader};
use crate::languages::environment::index::without_credentials;
use crate::languages::environment::pool;
use crate::languages::environment::toolchain::Toolchain;
use crate::sandbox::TREE;
use crate::sandbox::files::{folder_within, is_folder, lock, open_regular, read_text, remove};

const DEFAULT_REGISTRY: &str = "https://registry.npmjs.org/";

/// Installs `wanted`, and gives it with the lock file that came of that.
pub fn resolve(
    wanted: &Node,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<Node>> {
    let (name, lock_file) = (wanted.key(), wanted.manager.lock_file());
    let remembered = downloader.folder.join(format!("resolved/{name}.txt"));
    let _resolving = lock(&remembered.with_extension("lock"))?;
    let with_lock = |text: String| {
        let mut node = wanted.clone();
        node.manifests.0.remove(BINARY_LOCK);
        node.manifests.0.insert(lock_file.into(), text);
        node
    };
    if let Ok(text) = fs::read_to_string(&remembered) {
        return Ok(Ok(with_lock(text)));
    }
    let partial = match install(wanted, &format!("resolving-{name}"), toolchain, downloader)? {
        Ok(partial) => partial,
        Err(why) => return Ok(Err(why)),
    };
    let text = open_regular(&partial.join(lock_file)).and_then(|file| read_text(file, 32 << 20));
    let text = text.unwrap_or_default().replace(&registry(), DEFAULT_REGISTRY);
    let node = with_lock(text.clone());
    let folder = node.folder(downloader);
    let _installing = lock(&folder.with_extension("lock"))?;
    if !is_folder(&folder) {
        keep(&partial, &folder, downloader)?;
    }
    remove(&partial);
    let unfinished = remembered.with_extension("partial");
    fs::write(&unfinished, text)?;
    fs::rename(unfinished, remembered)?;
    Ok(Ok(node))
}

/// The folder in which `node` is installed, which it is first unless it is there.
pub fn locked(
    node: &Node,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<PathBuf>> {
    let folder = node.folder(downloader);
    let _installing = lock(&folder.with_extension("lock"))?;
    if !is_folder(&folder) {
        let installed = if node.scripts.is_empty() {
            install(node, &format!("installing-{}", node.key()), toolchain, downloader)?
        } else {
            match locked(&node.plain(), toolchain, downloader)? {
                Ok(plain) => lifecycle::install(node, &plain, toolchain, downloader)?,
                failed => failed,
            }
        };
        match installed {
            Ok(partial) => keep(&partial, &folder, downloader)?,
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(folder))
}

/// Moves a finished install to its `folder`, and stores once what it has in common with others.
pub fn keep(partial: &Path, folder: &Path, downloader: &Downloader) -> Result<()> {
    fs::rename(partial, folder)?;
    pool::share(folder, &downloader.folder.join("files"))
}

impl Node {
    /// The same, with no install script run.
    pub(super) fn plain(&self) -> Self {
        Self { scripts: BTreeSet::new(), ..self.clone() }
    }

    /// The day counts only where there is no lock file to go by.
    pub(super) fn key(&self) -> String {
        let is_locked = self.manifests.0.contains_key(self.manager.lock_file());
        let is_dated = matches!(self.manager, Manager::Npm { .. });
        let manager = (!(is_locked && is_dated)).then_some(&self.manager);
        let plain = digest(&(self.series, manager, &self.manifests.0));
        if self.scripts.is_empty() { plain } else { digest(&(plain, &self.scripts)) }
    }

    pub(super) fn folder(&self, downloader: &Downloader) -> PathBuf {
        downloader.folder.join("packages").join(self.key())
    }
}

/// Works beside the package manager's cache, so that pnpm's files can be hard links into it.
fn install(
    node: &Node,
    name: &str,
    toolchain: &Toolchain,
    downloader: &Downloader,
) -> Result<Attempt<PathBuf>> {
    let shared = downloader.folder.join("node-shared");
    let partial = shared.join(name);
    let registry = registry();
    remove(&partial);
    for (path, text) in &node.manifests.0 {
        fs::create_dir_all(partial.join(parent(path)))?;
        if path == BINARY_LOCK {
            fs::write(partial.join(path), STANDARD.decode(text)?)?;
            continue;
        }
        let text = text.replace("https://registry.yarnpkg.com/", DEFAULT_REGISTRY);
        fs::write(partial.join(path), text.replace(DEFAULT_REGISTRY, &registry))?;
    }
    let inside = downloader.sandbox.inside(&shared, TREE);
    let manager = format!("{name}/{MANAGER_FOLDER}");
    let get_manager = node.manager.package().map(|package| {
        format!("npm install --no-audit --no-fund --prefix {manager} {package} && ")
    });
    let (get_manager, preamble) = (get_manager.unwrap_or_default(), node.manager.preamble());
    let script = format!("{get_manager}{preamble}cd {name} && {}", node.manager.arguments());
    let mut command = downloader.command(&script, &shared, toolchain);
    command.prepend_path(&inside.join(manager).join("node_modules/.bin"));
    node.manager.configure(&mut command);
    node.manager.connect(&mut command, &registry, &inside.join("cache").display().to_string());
    // Whatever the cache has, it got after it was made, and so it lists every release of an earlier day.
    let made = shared.metadata().and_then(|folder| folder.created()).map(DateTime::<Utc>::from);
    if let (Manager::Npm { before }, Ok(made)) = (&node.manager, made)
        && *before < made.date_naive()
    {
        command.set("npm_config_prefer_offline", "true");
    }
    if let Err(why) = downloader.run(&command)? {
        remove(&partial);
        return Ok(Err(why));
    }
    anyhow::ensure!(is_folder(&partial), "an install replaced its folder with a link");
    for package in node.manifests.packages() {
        let modules = folder_within(&partial, &Path::new(package).join("node_modules"));
        if let Some(modules) = modules.filter(|m| package.is_empty() || m.join(".bin").exists()) {
            for cache in CACHES.map(|name| modules.join(name)) {
                remove(&cache);
                fs::create_dir(cache)?;
            }
        }
    }
    Ok(Ok(partial))
}

/// The user's registry, without any password.
pub fn registry() -> String {
    let variables = ["npm_config_registry", "NPM_CONFIG_REGISTRY"];
    let chosen = variables.iter().find_map(|name| std::env::var(name).ok()).or_else(|| {
        let settings = crate::engine::text::read(&dirs::home_dir()?.join(".npmrc")).ok()?;
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(key, _)| key.trim() == "registry").map(|(_, url)| url.trim().to_owned())
    });
    let chosen = chosen.filter(|url| url.contains("://"));
    let url = without_credentials(chosen.as_deref().unwrap_or(DEFAULT_REGISTRY));
    format!("{}/", url.trim_end_matches('/'))
}
