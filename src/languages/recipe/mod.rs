//! The runner of last resort: a recipe's own commands, for a project in any language.

mod junit;
mod runner;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

pub use self::runner::RecipeTests;
use super::Ecosystem;
use super::environment::download::{Attempt, Downloader, is_inner_path};
use super::environment::index::index_settings;
use super::environment::search::Search;
use super::environment::{Environment, Inferred, Installed, Locked, Request};
use super::layout::{self, Layout};
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::git::files::Files;
use crate::sandbox::files::{lock, put_within, remove, scratch};
use crate::sandbox::{Command, Sandbox};

/// Its name in the column `runner`.
pub const RUNNER: &str = "junit_xml";

const PREFIX: &str = "/opt/foresight/prefix";

/// The default of `manifests`: what commonly says which tests there are, and what they need.
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "CMakeLists.txt", "*.cmake", "CMake*Presets.json", "CMakeCache.txt", "Makefile", "makefile",
    "GNUmakefile", "Makefile.am", "configure.ac", "meson.build", "meson_options.txt", "build.ninja",
    "Gemfile", "Gemfile.lock", "Rakefile", ".rspec", "composer.json", "composer.lock", "phpunit.xml*",
    "*.gradle", "*.gradle.kts", "gradle.properties", "pom.xml", "package.json", "package-lock.json",
    "requirements*.txt", "pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    install: Option<String>,
    /// The environment has a `build` of its own, beside which this is written.
    #[serde(rename = "build_tests")]
    build: Option<String>,
    test: String,
    manifests: Vec<String>,
    /// The texts of those outside the test side. All states get these, and no others.
    files: BTreeMap<String, String>,
}

/// As in `.gitignore`, a pattern without a slash matches in any folder.
pub fn patterns(manifests: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSet::builder();
    for pattern in manifests {
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        let pattern = format!("{anywhere}{}", pattern.trim_start_matches('/'));
        set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
    }
    set.build()
}

pub fn infer(request: &Request) -> Result<Inferred> {
    let mut search = Search::new(request)?;
    let Some(test) = search.custom.test.clone() else {
        let tried = vec!["no recipe with `test` covers this commit".into()];
        return Ok(Inferred::NotFound { reason: "unsupported_runner", tried });
    };
    let usual = || MANIFESTS.iter().copied().map(String::from).collect();
    let mut manifests: Vec<String> = search.custom.manifests.clone().unwrap_or_else(usual);
    // A script that the commands run could otherwise be patched to write any report.
    let words = [Some(&test), search.custom.build.as_ref()]
        .into_iter()
        .flatten()
        .flat_map(|line| shlex::split(line));
    let named = words.flatten().map(|word| word.trim_start_matches("./").to_owned());
    let is_script =
        |path: &String| search.commit.read(path).starts_with("#!") || path.ends_with(".sh");
    manifests.extend(named.filter(is_script).map(|path| format!("/{}", globset::escape(&path))));
    let (patterns, sides) = (patterns(&manifests)?, Layout::of(search.commit.paths()));
    let paths =
        search.commit.paths().filter(|path| patterns.is_match(path) && !sides.is_test_side(path));
    let files = paths.map(|path| (path.to_owned(), search.commit.read(path))).collect();
    // The runner builds, once it has put the manifests back.
    let (install, build) = (search.custom.install.clone(), search.custom.build.take());
    let recipe = Recipe { install, build, test, manifests, files };
    let installed = recipe.install(&search.custom.variables, &search.downloader)?;
    let installed = installed.map(|_| Ecosystem::Recipe(recipe));
    search.attempt("the recipe's commands".into(), installed, None, layout::is_test_side)?;
    Ok(search.finish())
}

impl Recipe {
    /// Gives the folder that the install command has filled.
    fn install(
        &self,
        variables: &BTreeMap<String, String>,
        downloader: &Downloader,
    ) -> Result<Attempt<PathBuf>> {
        let inputs = self.install.as_ref().map(|script| (script, &self.files, variables));
        // What is installed may have its path built in, and that differs without a sandbox.
        let name = digest(&(inputs, downloader.sandbox.is_confined()));
        let prefix = downloader.folder.join("prefixes").join(name);
        let done = prefix.with_extension("done");
        let _installing = lock(&prefix.with_extension("lock"))?;
        if done.exists() {
            return Ok(Ok(prefix));
        }
        remove(&prefix);
        fs::create_dir_all(&prefix)?;
        if let Some(script) = &self.install {
            let tree = scratch(downloader.context)?;
            self.files.iter().try_for_each(|(path, text)| put_within(tree.path(), path, text))?;
            let mut command = downloader.bare_command(script, tree.path());
            command.env.extend(index_settings());
            for (known, other) in
                [("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), ("SSL_CERT_FILE", "PIP_CERT")]
            {
                let value = command.env.get(known).cloned();
                command.env.extend(value.map(|value| (other.into(), value)));
            }
            command.env.extend(variables.clone());
            command.writable(&prefix, PREFIX);
            name_prefix(&prefix, downloader.sandbox, &mut command);
            if let Err(why) = downloader.run(&command)? {
                return Ok(Err(why));
            }
        }
        fs::write(done, "")?;
        Ok(Ok(prefix))
    }
}

fn name_prefix(prefix: &Path, sandbox: &Sandbox, command: &mut Command) {
    let inside = sandbox.inside(prefix, PREFIX);
    command.prepend_path(&inside.join("bin"));
    command.set("PREFIX", inside.display().to_string());
}

impl Locked for Recipe {
    fn check(&self) -> Result<(), String> {
        match self.files.keys().find(|path| !is_inner_path(path)) {
            Some(path) => Err(format!("`{path}` is no path in a repository")),
            None => patterns(&self.manifests).map(drop).map_err(|error| error.to_string()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let downloader = Downloader::new(&environment.repo, sandbox, context)?;
        let prefix = self.install(&environment.variables, &downloader)?;
        Ok(Box::new(Prefix(prefix.map_err(|why| anyhow!("the recipe's install failed: {why}"))?)))
    }

    fn interpreter(&self) -> String {
        "system".into()
    }

    fn lock(&self) -> String {
        let inputs = |script| format!("{script}\n# manifests {}\n", digest(&self.files));
        self.install.as_ref().map(inputs).unwrap_or_default()
    }

    fn imposes(&self, path: &str, _tree: &Files) -> bool {
        self.files.contains_key(path)
    }

    fn install_cmd(&self) -> String {
        self.install.clone().unwrap_or_else(|| "true".into())
    }

    fn test_cmd(&self, files: &[String]) -> Option<String> {
        let files = shlex::try_join(files.iter().map(String::as_str)).ok()?;
        let steps = self.build.iter().chain([&self.test]).map(|script| format!("({script})"));
        Some(format!("set -- {files}; {}", steps.collect::<Vec<_>>().join(" && ")))
    }
}

struct Prefix(PathBuf);

impl Installed for Prefix {
    fn activate(
        &self,
        sandbox: &Sandbox,
        _tree: &Path,
        _scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        command.read_only(&self.0, PREFIX);
        name_prefix(&self.0, sandbox, command);
        Ok(())
    }
}
