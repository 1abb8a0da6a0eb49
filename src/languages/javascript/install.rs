//! Runs npm, pnpm or Yarn on a folder that holds only manifests. No package's scripts are run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{CACHES, MANAGER_FOLDER, Manager, Node};
use crate::engine::digest;
use crate::git::paths::parent;
use crate::languages::environment::download::{Attempt, Downloader};
use crate::languages::environment::index::without_credentials;
use crate::languages::environment::toolchain::Toolchain;
use crate::sandbox::files::{folder_within, is_folder, lock, open_regular, read_text, remove};
use crate::sandbox::{Command, TREE};

const DEFAULT_REGISTRY: &str = "https://registry.npmjs.org/";

impl Manager {
    pub fn lock_file(&self) -> &'static str {
        match self {
            Self::Npm { .. } => "package-lock.json",
            Self::Pnpm { .. } => "pnpm-lock.yaml",
            Self::Yarn => "yarn.lock",
        }
    }

    /// The package that holds it, unless it comes with Node.js.
    fn package(&self) -> Option<String> {
        match self {
            Self::Npm { .. } => None,
            Self::Pnpm { version, .. } => Some(format!("pnpm@{version}")),
            Self::Yarn => Some("yarn@1".into()),
        }
    }

    /// Takes the lock file's versions, and mends it where it does not fit the manifests.
    fn arguments(&self) -> String {
        let own = match self {
            Self::Npm { before } => {
                format!("npm install --force --no-audit --no-fund --before={before}T23:59:59Z")
            }
            Self::Pnpm { only, .. } => {
                let root = (!only.is_empty()).then(|| "--filter=.".to_owned());
                let filters = only.iter().map(|folder| format!("--filter={{./{folder}}}..."));
                let filters: Vec<String> = filters.chain(root).collect();
                let filters = shlex::try_join(filters.iter().map(String::as_str));
                format!("pnpm install --no-frozen-lockfile {}", filters.unwrap_or_default())
            }
            Self::Yarn => "yarn install --ignore-engines --non-interactive".into(),
        };
        format!("{} --ignore-scripts", own.trim_end())
    }

    pub fn install_cmd(&self) -> String {
        let npx = self.package().map(|package| format!("npx --yes --package={package} "));
        npx.unwrap_or_default() + &self.arguments()
    }
}

/// Keeps package managers from updating themselves, or refusing over versions.
pub fn configure(command: &mut Command) {
    for name in [
        "engine_strict",
        "manage_package_manager_versions",
        "package_manager_strict",
        "update_notifier",
        "verify_deps_before_run",
    ] {
        command.set(&format!("npm_config_{name}"), "false");
        command.set(&format!("pnpm_config_{name}"), "false");
    }
    command.set("npm_config_loglevel", "error");
}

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
        fs::rename(&partial, &folder)?;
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
        match install(node, &format!("installing-{}", node.key()), toolchain, downloader)? {
            Ok(partial) => fs::rename(partial, &folder)?,
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(folder))
}

impl Node {
    /// The day counts only where there is no lock file to go by.
    fn key(&self) -> String {
        let is_locked = self.manifests.0.contains_key(self.manager.lock_file());
        let is_dated = matches!(self.manager, Manager::Npm { .. });
        let manager = (!(is_locked && is_dated)).then_some(&self.manager);
        digest(&(self.series, manager, &self.manifests.0))
    }

    fn folder(&self, downloader: &Downloader) -> PathBuf {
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
        let text = text.replace("https://registry.yarnpkg.com/", DEFAULT_REGISTRY);
        fs::write(partial.join(path), text.replace(DEFAULT_REGISTRY, &registry))?;
    }
    let inside = downloader.sandbox.inside(&shared, TREE);
    let manager = format!("{name}/{MANAGER_FOLDER}");
    let get_manager = node.manager.package().map(|package| {
        format!("npm install --no-audit --no-fund --prefix {manager} {package} && ")
    });
    let script =
        format!("{}cd {name} && {}", get_manager.unwrap_or_default(), node.manager.arguments());
    let mut command = downloader.command(&script, &shared, toolchain);
    command.prepend_path(&inside.join(manager).join("node_modules/.bin"));
    configure(&mut command);
    for variable in ["npm_config_registry", "pnpm_config_registry", "YARN_REGISTRY"] {
        command.set(variable, &registry);
    }
    for variable in ["npm_config_cache", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
        command.set(variable, inside.join("cache").display().to_string());
    }
    command.set("CI", "true");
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
fn registry() -> String {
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
