//! Container images of instances. Each is its parent and one more layer, so images share all that
//! they can:
//!
//! ```text
//! base ─ harness ─ interpreter ┬ clone (tier 2)
//!                              └ dependencies ─ checkout (tier 3)
//! ```
//!
//! A Dockerfile only copies what an environment has installed (see [`baked`](crate::funnel::validate::baked)).

mod layer;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use tracing::info;

use self::layer::{Image, Layer, env_lines};
use crate::engine::error::{problem, usage};
use crate::engine::pipeline::operator::Context;
use crate::funnel::validate::baked::{Baked, MANIFEST, Part, Parts};
use crate::git::extract;
use crate::git::extract::History;
use crate::languages::environment::Environment;
use crate::model::instance::RUN_HELPER;
use crate::model::state::JobLimits;
use crate::sandbox::Isolation;
use crate::sandbox::exports;
use crate::sandbox::files::{last_lines, scratch};
use crate::sandbox::{Command, Engine, Sandbox, TREE, check_image_name};

const PROGRAM: &str = "/opt/foresight/foresight";

/// An environment, and the commit that it was made for.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub environment: &'a Environment,
    pub runner: &'a str,
    pub clone: &'a Path,
    pub sha: &'a str,
}

pub struct Builder<'a> {
    engine: Engine,
    /// The name of every image, less its tag.
    repository: &'a str,
    /// Where the build contexts go.
    dir: &'a Path,
    context: &'a Context,
    base: Image,
    /// What has been made of parts that stay as they are, by all that decides it.
    made: BTreeMap<String, Image>,
    pushed: BTreeSet<String>,
    /// How many images were not there yet.
    pub built: usize,
}

impl<'a> Builder<'a> {
    pub fn new(repository: &'a str, dir: &'a Path, context: &'a Context) -> Result<Self> {
        let containers =
            Isolation::of(context).containers.filter(|chosen| chosen.engine != Engine::Apptainer);
        let containers = containers.ok_or_else(|| {
            usage(
                "Apptainer does not build Dockerfiles",
                "build and push with --engine podman; Apptainer then pulls the images",
            )
        })?;
        if check_image_name(&format!("{repository}:tag")).is_err() {
            let hint = "give a name in lower case and with no tag, such as registry.example/owner/foresight";
            return Err(usage(
                format!("--name {repository}: not the name of a repository of images"),
                hint,
            ));
        }
        let (engine, name) = (containers.engine, containers.base_image.clone());
        Sandbox::choose(context, false)?;
        let digest =
            engine.image_id(&name)?.with_context(|| format!("{engine} has lost {name}"))?;
        let base = Image { name, digest };
        let (made, pushed) = Default::default();
        let mut builder = Self { engine, repository, dir, context, base, made, pushed, built: 0 };
        builder.harness()?;
        Ok(builder)
    }

    /// The interpreter, and a clone with the history of `commits`.
    pub fn tier_2(&mut self, recipe: Recipe, commits: &BTreeSet<&str>) -> Result<String> {
        let (repo, interpreter) = (&recipe.environment.repo, recipe.environment.interpreter());
        let label = format!("env-{repo}-{interpreter}");
        let image = self.once(label.clone(), |this| {
            let work = scratch(this.context)?;
            let parent = this.interpreter(&interpreter, &this.capture(recipe, work.path())?.1)?;
            let source = git2::Repository::open(recipe.clone)?;
            let time = |sha: &&str| {
                source
                    .revparse_single(sha)
                    .and_then(|c| Ok(c.peel_to_commit()?.time().seconds()))
                    .ok()
            };
            let mut commits: Vec<&str> = commits.iter().copied().collect();
            commits.sort_by_key(|sha| std::cmp::Reverse(time(sha)));
            let checkout = work.path().join("checkout");
            extract::checkout(recipe.clone, &commits, History::Whole, &checkout)?;
            let instructions = &format!("WORKDIR {TREE}\n");
            let parts = &[(checkout, TREE.into())];
            this.build(&Layer { label: &label, parent: &parent, parts, hidden: &[], instructions })
        })?;
        Ok(image.name)
    }

    /// The environment, installed, and a checkout of `base_sha` that has no other commit.
    pub fn tier_3(&mut self, recipe: Recipe, base_sha: &str, limits: JobLimits) -> Result<String> {
        let Recipe { environment, clone, .. } = recipe;
        let work = scratch(self.context)?;
        let (mut baked, parts) = self.capture(recipe, work.path())?;
        baked.limits = limits;
        let parent = self.interpreter(&environment.interpreter(), &parts)?;
        let parent = self.once(format!("{} {:?}", parent.digest, parts.dependencies), |this| {
            let (label, hidden) = (&format!("deps-{}", environment.repo), &parts.hidden);
            this.build(&Layer {
                label,
                parent: &parent,
                parts: &parts.dependencies,
                hidden,
                instructions: "",
            })
        })?;

        let root = work.path().join("root");
        let checkout = within(&root, TREE);
        extract::checkout(clone, &[base_sha], History::None, &checkout)?;
        baked.write_lacking(&checkout)?;
        let installed = baked.files().chain(&baked.packages);
        write(
            &checkout.join(".git/info/exclude"),
            &installed.map(|path| format!("/{path}\n")).collect::<String>(),
        )?;
        write(&within(&root, MANIFEST), &serde_json::to_string(&baked)?)?;
        for folder in &baked.writable {
            fs::create_dir_all(within(&root, folder))?;
        }
        let mut variables = baked.variables.clone();
        variables.remove("HOME");
        // A login shell sets its own PATH.
        write(&root.join("etc/profile.d/foresight.sh"), &exports(&variables)?)?;
        if let Some(venv) = variables.get("VIRTUAL_ENV") {
            symlink(venv, root.join("opt/venv"))?;
        }

        let mut instructions = env_lines(&variables) + &format!("WORKDIR {TREE}\n");
        if let Some(script) = &environment.build {
            // A base need not build: that may be the task. Patches must still apply to its files.
            let attempt = r#"sh -c "$0" || echo "the base does not build"; git checkout -q . || :"#;
            let words = ["sh", "-c", attempt, script];
            instructions += &format!("RUN {}\n", serde_json::to_string(&words)?);
        }
        let own: Vec<Part> = [(root, "/".into())].into_iter().chain(parts.project).collect();
        // Not the instance's id, which names PR2.
        let label = &format!("{}-{base_sha:.10}", environment.repo);
        Ok(self
            .build(&Layer {
                label,
                parent: &parent,
                parts: &own,
                hidden: &[],
                instructions: &instructions,
            })?
            .name)
    }

    fn capture(&self, recipe: Recipe, work: &Path) -> Result<(Baked, Parts)> {
        let (tree, files) = (work.join("tree"), work.join("files"));
        crate::git::checkout(recipe.clone, recipe.sha, &tree)?;
        fs::create_dir(&files)?;
        Baked::capture(recipe.environment, recipe.runner, &tree, &files, self.context)
    }

    /// The base, with this program as `run_state.sh`.
    fn harness(&mut self) -> Result<Image> {
        self.once("harness".into(), |this| {
            let work = scratch(this.context)?;
            let script = work.path().join("run_state.sh");
            fs::write(&script, include_str!("run_state.sh"))?;
            fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
            let parts = &[(script, RUN_HELPER.into()), (std::env::current_exe()?, PROGRAM.into())];
            let parent = &this.base.clone();
            let image = this.build(&Layer {
                label: "harness",
                parent,
                parts,
                hidden: &[],
                instructions: "",
            })?;
            let (trial, mut said) = (Command::new([RUN_HELPER, "--help"], work.path()), Vec::new());
            if !Sandbox::in_image(&image.name, this.context)?.run(&trial, &mut said)?.success() {
                return Err(problem(
                    format!(
                        "this build of Foresight does not run in {}: {}",
                        parent.name,
                        last_lines(&said)
                    ),
                    "name a --base-image whose C library is no older than this machine's",
                ));
            }
            Ok(image)
        })
    }

    /// An interpreter keeps its path, since it and what is installed with it have that built in.
    fn interpreter(&mut self, label: &str, parts: &Parts) -> Result<Image> {
        let parent = &self.harness()?;
        let is_covered = |path: &Path| ["/tmp", "/var/tmp"].iter().any(|tmp| path.starts_with(tmp));
        if let Some((path, _)) = parts.interpreter.iter().find(|(path, _)| is_covered(path)) {
            let message = format!("{label} is in {}, which a container empties", path.display());
            return Err(problem(message, "name a --cache outside /tmp and /var/tmp"));
        }
        self.once(format!("{:?}", parts.interpreter), |this| {
            let folders =
                parts.interpreter.iter().flat_map(|(path, _)| [path.clone(), path.join("bin")]);
            let mut command = Command::new([""], Path::new(TREE));
            folders
                .filter(|path| path.ends_with("bin") && path.exists())
                .for_each(|bin| command.prepend_path(&bin));
            command.env.remove("HOME");
            let (hidden, instructions) = (&parts.hidden, &env_lines(&command.env));
            this.build(&Layer { label, parent, parts: &parts.interpreter, hidden, instructions })
        })
    }

    fn once(
        &mut self,
        key: String,
        make: impl FnOnce(&mut Self) -> Result<Image>,
    ) -> Result<Image> {
        if !self.made.contains_key(&key) {
            let image = make(self)?;
            self.made.insert(key.clone(), image);
        }
        Ok(self.made[&key].clone())
    }

    fn build(&mut self, layer: &Layer) -> Result<Image> {
        let (image, folder) = layer.write(self.repository, self.dir)?;
        if self.engine.image_id(&image.name)?.is_none() {
            info!("building {}", image.name);
            self.engine.build(&image.name, &folder)?;
            self.built += 1;
        }
        Ok(image)
    }

    pub fn push(&mut self, name: &str) -> Result<()> {
        if !self.pushed.contains(name) {
            info!("pushing {name}");
            self.engine.push(name)?;
            self.pushed.insert(name.to_owned());
        }
        Ok(())
    }
}

/// The place below `root` of an absolute path.
fn within(root: &Path, path: impl AsRef<Path>) -> PathBuf {
    root.components().chain(path.as_ref().components().skip(1)).collect()
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
