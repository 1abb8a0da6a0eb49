//! An environment that an image holds already.
//!
//! No ecosystem is named here. An environment is activated once, on a tree of its own commit, and
//! what that did is written down: the mounts become the image's files, and the rest is a [`Baked`]
//! that is played back on the tree of each state.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::git::files::is_safe;
use crate::languages::environment::Environment;
use crate::model::state::JobLimits;
use crate::sandbox::files::{
    folder_within, is_folder, lock, open_regular, read_text, remove, write_within,
};
use crate::sandbox::{Command, Mount, Sandbox, TREE, image_folder};

/// Where an image has its [`Baked`].
pub const MANIFEST: &str = "/opt/foresight/image.json";

#[derive(Serialize, Deserialize)]
pub struct Baked {
    pub environment: Environment,
    pub runner: String,
    /// Those with which the instance was validated.
    #[serde(default)]
    pub limits: JobLimits,
    pub variables: BTreeMap<String, String>,
    /// Files that each tree gets, and those that it gets only if it lacks them.
    imposed: BTreeMap<String, String>,
    supplied: BTreeMap<String, String>,
    /// Installed folders within the tree, such as `node_modules`.
    pub packages: Vec<String>,
    /// Folders that each state gets empty and can write.
    pub writable: Vec<PathBuf>,
    /// Links in a state's scratch folder, by which its runner finds caches that states share.
    caches: Vec<String>,
}

/// What an image must hold: a path of this machine, and its path in the image.
pub type Part = (PathBuf, PathBuf);

/// The files of an environment, from those that most images share to those that fewest do.
#[derive(Default)]
pub struct Parts {
    pub interpreter: Vec<Part>,
    pub dependencies: Vec<Part>,
    pub project: Vec<Part>,
    /// Folders within these that are left empty.
    pub hidden: Vec<PathBuf>,
}

impl Baked {
    /// Installs `environment` and activates it on `tree`. The parts last as long as `scratch`.
    pub fn capture(
        environment: &Environment,
        runner: &str,
        tree: &Path,
        scratch: &Path,
        context: &Context,
    ) -> Result<(Self, Parts)> {
        // A repository's own cache holds the downloads of later commits too.
        let repo = format!("{} alone in {}", environment.repo, environment.id());
        let alone = Environment { repo, ..environment.clone() };
        let sandbox = Sandbox::choose(context, false)?;
        let ready = alone.provide(&sandbox, context)?;
        let mut command = Command::new(Vec::<String>::new(), tree);
        let mut again = command.clone();
        let mut supplied =
            written_by(tree, || ready.activate(&sandbox, tree, scratch, &mut command))?;
        let imposed = written_by(tree, || ready.activate(&sandbox, tree, scratch, &mut again))?;
        supplied.retain(|path, _| !imposed.contains_key(path));

        let (mut parts, mut packages, mut writable) = (Parts::default(), Vec::new(), Vec::new());
        for mount in command.mounts().iter().cloned() {
            match mount {
                Mount::Hidden(folder) => parts.hidden.push(folder),
                Mount::Writable { guest, .. } => writable.push(guest),
                Mount::ReadOnly { host, guest } if host == guest => {
                    parts.interpreter.push((host, guest))
                }
                Mount::ReadOnly { host, guest } => {
                    packages
                        .extend(guest.strip_prefix(TREE).map(|path| path.display().to_string()));
                    let layer = if host.starts_with(scratch) {
                        &mut parts.project
                    } else {
                        &mut parts.dependencies
                    };
                    layer.push((host, guest));
                }
            }
        }
        let links = fs::read_dir(scratch)?.flatten().filter(|entry| entry.path().is_symlink());
        let caches: BTreeSet<String> =
            links.map(|link| link.file_name().display().to_string()).collect();
        let baked = Self {
            environment: environment.clone(),
            runner: runner.to_owned(),
            limits: JobLimits::default(),
            variables: command.env,
            imposed,
            supplied,
            packages,
            writable,
            caches: caches.into_iter().collect(),
        };
        Ok((baked, parts))
    }

    pub fn of_this_image() -> Result<Self> {
        let hint = "this runs only in a tier 3 image; see docs/images.md";
        Self::read(Path::new(MANIFEST)).map_err(|error| problem(format!("{error:#}"), hint))
    }

    /// An image can be anyone's, so nothing that it names may lead out of its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let text = open_regular(path).and_then(|file| read_text(file, 64 << 20));
        let baked: Self =
            serde_json::from_str(&text.with_context(|| format!("cannot read {MANIFEST}"))?)
                .with_context(|| format!("reading {MANIFEST}"))?;
        let paths = || baked.files().chain(&baked.packages).chain(&baked.caches);
        let is_plain = |guest: &PathBuf| {
            guest.to_str().and_then(|path| path.strip_prefix('/')).is_some_and(is_safe)
        };
        ensure!(
            paths().all(|path| is_safe(path))
                && baked.caches.iter().all(|name| !name.contains('/'))
                && baked.writable.iter().all(is_plain),
            "{MANIFEST} names a path outside its folder"
        );
        Ok(baked)
    }

    /// The paths that activation may write.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.imposed.keys().chain(self.supplied.keys())
    }

    /// Writes those of them that `tree` lacks, so that a patch on its commit still applies.
    pub fn write_lacking(&self, tree: &Path) -> Result<()> {
        let all = self.supplied.iter().chain(&self.imposed);
        all.filter(|(path, _)| tree.join(path).symlink_metadata().is_err())
            .try_for_each(|(path, text)| write_within(tree, path, text))
    }

    /// All of activation but the mounts, which a command that is in the image does not need.
    pub(super) fn activate(
        &self,
        tree: &Path,
        scratch: &Path,
        caches: &Path,
        command: &mut Command,
    ) -> Result<()> {
        self.write_lacking(tree)?;
        self.imposed.iter().try_for_each(|(path, text)| write_within(tree, path, text))?;
        for name in &self.caches {
            fs::create_dir_all(caches.join(name))?;
            symlink(caches.join(name), scratch.join(name))?;
        }
        command.env.extend(self.variables.clone());
        Ok(())
    }
}

/// The files of `tree` that `work` writes, with their texts.
fn written_by(tree: &Path, work: impl FnOnce() -> Result<()>) -> Result<BTreeMap<String, String>> {
    let files =
        || WalkDir::new(tree).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files()
        .try_for_each(|file| fs::File::open(file.path())?.set_modified(SystemTime::UNIX_EPOCH))?;
    work()?;
    let mut written = BTreeMap::new();
    for file in files() {
        if file.metadata()?.modified()? != SystemTime::UNIX_EPOCH {
            let path = file.path().strip_prefix(tree)?.display().to_string();
            written.insert(path, fs::read_to_string(file.path())?);
        }
    }
    Ok(written)
}

/// What a state needs of an image, kept outside it: its tree covers the image's own, packages and all.
pub struct Unpacked {
    baked: Baked,
    folder: PathBuf,
}

impl Unpacked {
    /// `sandbox` is that of `image`, which must hold `environment`.
    pub fn of(
        image: &str,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Self> {
        let folder = image_folder(image, context)?.join("unpacked");
        let manifest =
            |folder: &Path| Baked::read(&folder.join(crate::git::paths::file_name(MANIFEST)));
        let unfit = |why: String| {
            problem(
                format!("{image} is not a tier 3 image of this instance: {why}"),
                "build one with `foresight images`",
            )
        };
        let _unpacking = lock(&folder.with_extension("lock"))?;
        if !is_folder(&folder) {
            let partial = folder.with_extension("partial");
            remove(&partial);
            let (from, name) = MANIFEST.rsplit_once('/').unwrap_or_default();
            sandbox
                .copy_out(from, &[name.to_owned()], &partial)
                .map_err(|error| unfit(error.to_string()))?;
            sandbox.copy_out(TREE, &manifest(&partial)?.packages, &partial.join("tree"))?;
            fs::rename(partial, &folder)?;
        }
        let baked = manifest(&folder)?;
        if serde_json::to_value(&baked.environment)? != serde_json::to_value(environment)? {
            return Err(unfit("it holds another environment".into()));
        }
        Ok(Self { baked, folder })
    }

    pub fn activate(&self, tree: &Path, scratch: &Path, command: &mut Command) -> Result<()> {
        self.baked.activate(tree, scratch, &self.folder.with_file_name("caches"), command)?;
        let mut mounted = Vec::new();
        for path in &self.baked.packages {
            let installed = folder_within(&self.folder, &Path::new("tree").join(path));
            let has_place =
                folder_within(tree, Path::new(crate::git::paths::parent(path))).is_some();
            if let Some(installed) = installed.filter(|_| has_place) {
                remove(&tree.join(path));
                mounted.push(Path::new(TREE).join(path));
                command.read_only(installed, Path::new(TREE).join(path));
            }
        }
        for (index, guest) in self.baked.writable.iter().enumerate() {
            if !guest.starts_with(TREE) || mounted.iter().any(|folder| guest.starts_with(folder)) {
                let folder = scratch.join(format!("writable-{index}"));
                fs::create_dir(&folder)?;
                command.writable(folder, guest);
            }
        }
        Ok(())
    }
}
