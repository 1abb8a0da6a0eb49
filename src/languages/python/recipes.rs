//! Tries the likeliest ways to make a commit's environment, until its tests can be collected.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use chrono::NaiveDate;

use super::declared::{Declared, locked_versions};
use super::extensions::{Extensions, crate_folder};
use super::install::Installer;
use super::interpreter::{Candidates, Interpreter};
use super::missing;
use super::project::{self, Project};
use super::pytest_config::PytestConfig;
use super::requirement::Requirement;
use super::siblings::Siblings;
use super::venv::{Python, VENV};
use crate::engine::digest;
use crate::git::commit::Commit;
use crate::git::paths::join;
use crate::languages::environment::download::{Attempt, GRACE};
use crate::languages::environment::{Environment, Inferred, Override, Request};
use crate::languages::rust::{self, Cargo};
use crate::languages::{Ecosystem, layout};
use crate::model::report::{Report, StateStatus};
use crate::sandbox::files::{lock, scratch};

/// How many test files are collected to see that an environment works, where the request names none.
const TRIAL_FILES: usize = 3;
/// How often what a trial misses is added. An import shows only the first module that is missing.
const REPAIRS: usize = 4;
/// How many recipes may collect only some of the files before the best of them is taken.
const PARTIAL_RECIPES: usize = 2;
const SETUPTOOLS_LEFT_VENVS: NaiveDate = NaiveDate::from_ymd_opt(2023, 10, 2).expect("it is a day");

#[derive(Clone, Copy, PartialEq)]
enum Packages {
    Declared,
    Unpinned,
    Minimal,
    /// As declared, but a little later: projects follow the unreleased code of their siblings.
    Later,
    /// As declared, but from the index as it is now: some mirrors have no upload times.
    Undated,
}

/// What to install, and for which of the fitting interpreters.
const RECIPES: &[(Packages, usize)] = &[
    (Packages::Declared, 0),
    (Packages::Unpinned, 0),
    (Packages::Declared, 1),
    (Packages::Minimal, 0),
    (Packages::Minimal, 1),
    (Packages::Later, 0),
    (Packages::Undated, 0),
];

impl Packages {
    fn describe(self) -> &'static str {
        match self {
            Self::Declared => "declared test requirements",
            Self::Unpinned => "declared test requirements, unpinned",
            Self::Minimal => "what the tests import",
            Self::Later => "declared test requirements, as of two months later",
            Self::Undated => "declared test requirements, as of today",
        }
    }
}

pub fn infer(request: &Request) -> Result<Inferred> {
    let commit = Commit::open(request.clone, request.sha)?;
    let projects = request.projects(&commit, |folder| project::is_buildable(&commit, folder));
    let root = projects.into_iter().next().unwrap_or_default();
    let (files, siblings) = (trial_files(request, &commit), Siblings::of(&commit, &root));
    let own = request.own_tests(&commit);
    let sources =
        own.iter().filter(|file| file.ends_with(".py")).map(|file| commit.read(file)).collect();
    let commit = commit.within(&root);
    let custom = Override::select(request.overrides, request.repo, commit.date());
    let candidates = match custom.python {
        Some(minor) => Candidates { of_its_time: vec![minor], later: Vec::new() },
        None => Candidates::of(&commit),
    };
    let interpreters = candidates.available(request.context);
    let Some(first) = interpreters.first() else {
        // Installing one mends this, so it is a failure to retry and not an answer.
        if let Some(minor) = candidates.of_its_time.first() {
            anyhow::bail!("no_interpreter: this commit needs Python {minor}; {}", minor.hint());
        }
        let tried = vec!["the project allows no Python from 3.6 on".to_owned()];
        return Ok(Inferred::NotFound { reason: "no_interpreter", tried });
    };
    let Request { repo, sandbox, context, timeout, log, .. } = *request;
    let installer = Installer::new(repo, sandbox, context, timeout, Some(log))?;
    let as_of = custom.as_of.unwrap_or(commit.date());
    let cargo = crate_folder(&commit).map(|folder| rust::lock_part(request, &join(&root, &folder)));
    let (cargo, tried) = match cargo.transpose()?.transpose() {
        Ok(cargo) => (cargo, Vec::new()),
        Err(why) => (None, vec![format!("locking the project's crates: {why}")]),
    };
    let mut search = Search {
        request,
        commit,
        root,
        siblings,
        files,
        sources,
        custom,
        installer,
        as_of,
        cargo,
        dropped: Vec::new(),
        tried,
    };
    let project = search.project(request.sha, first)?;
    search.dropped = search.dropped_requirements(&project, first)?;
    search.try_recipes(&project, &interpreters)
}

struct Search<'a> {
    request: &'a Request<'a>,
    /// With the project's folder, `root`, as its own.
    commit: Commit,
    root: String,
    siblings: Siblings,
    /// Those of the trial, by their paths in the whole tree.
    files: Vec<String>,
    /// The text of the request's own tests.
    sources: String,
    custom: Override,
    installer: Installer<'a>,
    as_of: NaiveDate,
    cargo: Option<Cargo>,
    /// What the code before this commit needed, and its own does not.
    dropped: Vec<Requirement>,
    tried: Vec<String>,
}

/// An environment, its trial, and what was added to its recipe for that.
struct Tried {
    environment: Box<Environment>,
    report: Report,
    added: Vec<Requirement>,
}

impl Search<'_> {
    fn try_recipes(mut self, project: &Project, interpreters: &[Interpreter]) -> Result<Inferred> {
        let declared = Declared::of(&self.commit, project, self.request.runner);
        let mut seen = Vec::new();
        let (mut partial, mut fallback) = (Vec::new(), None);
        for &(packages, choice) in RECIPES {
            let Some(interpreter) = interpreters.get(choice) else { continue };
            let requirements = self.requirements(&declared, packages, project);
            let as_of = match packages {
                Packages::Undated => None,
                Packages::Later if self.custom.as_of.is_none() => Some(self.as_of + GRACE),
                _ => Some(self.as_of),
            };
            let plan = (requirements.clone(), choice, as_of);
            if seen.contains(&plan) {
                continue;
            }
            seen.push(plan);
            let source = self.custom.requirements.as_ref().map(|_| "the pipeline's requirements");
            let recipe =
                format!("python {}, {}", interpreter.minor, source.unwrap_or(packages.describe()));
            writeln!(&mut self.request.log.try_clone()?, "== {recipe}")?;
            let install = |more: &[Requirement]| {
                self.install([&requirements, more].concat(), project, interpreter, as_of)
            };
            let Tried { environment, report, added } = match self.repaired(&declared, install)? {
                Ok(tried) => tried,
                Err(why) => {
                    self.tried.push(format!("{recipe}: {why}"));
                    continue;
                }
            };
            let recipe =
                added.iter().fold(recipe, |recipe, one| format!("{recipe}, and {}", one.name));
            let errors = &report.collection_errors;
            let has_tests = report.state_status == StateStatus::Ran && !report.tests.is_empty();
            if self.files.is_empty() || has_tests && errors.is_empty() {
                return Ok(Inferred::Found { environment, recipe, tried: self.tried });
            }
            let why = errors.first().map_or(&report.detail, |error| &error.message);
            let what = if has_tests { "a file was not" } else { "no test was" };
            self.tried.push(format!("{recipe}: {what} collected: {why}"));
            if has_tests {
                partial.push((errors.len(), environment, recipe));
            } else if report.state_status == StateStatus::Ran && fallback.is_none() {
                fallback = Some((environment, recipe));
            }
            if partial.len() == PARTIAL_RECIPES {
                break;
            }
        }
        if let Some((_, environment, recipe)) =
            partial.into_iter().min_by_key(|(errors, ..)| *errors)
        {
            return Ok(Inferred::Found { environment, recipe, tried: self.tried });
        }
        // The files of the trial may be broken themselves; the chain's own tests will tell.
        Ok(match fallback {
            Some((environment, recipe)) => {
                Inferred::Doubtful { environment, recipe, tried: self.tried }
            }
            None => Inferred::NotFound { reason: "install_failed", tried: self.tried },
        })
    }

    /// Installs a recipe, and adds what its trial misses for as long as that can be installed and does no harm.
    fn repaired(
        &self,
        declared: &Declared,
        install: impl Fn(&[Requirement]) -> Result<Attempt<(Box<Environment>, PathBuf)>>,
    ) -> Result<Attempt<Tried>> {
        let attempt = |added: Vec<Requirement>| -> Result<Attempt<Tried>> {
            Ok(match install(&added)? {
                Ok((environment, venv)) => {
                    Ok(Tried { report: self.trial(&environment, venv)?, environment, added })
                }
                Err(why) => Err(why),
            })
        };
        let mut best = match attempt(Vec::new())? {
            Ok(first) if self.custom.requirements.is_none() => first,
            other => return Ok(other),
        };
        let (mut refused, mut at_once) = (Vec::new(), usize::MAX);
        for _ in 0..REPAIRS {
            let lock = &Python::of(&best.environment)?.lock;
            let mut more = missing::packages(&best.report, &self.sources, declared, lock);
            more.retain(|one| !best.added.contains(one) && !refused.contains(one));
            more.truncate(at_once);
            if more.is_empty() {
                break;
            }
            match attempt([&best.added[..], &more].concat())? {
                Ok(next) if next.report.tests.len() >= best.report.tests.len() => best = next,
                _ if more.len() == 1 => refused.extend(more),
                _ => at_once = 1,
            }
        }
        Ok(Ok(best))
    }

    fn requirements(
        &self,
        declared: &Declared,
        packages: Packages,
        project: &Project,
    ) -> Vec<Requirement> {
        let parse = |texts: &[String]| -> Vec<Requirement> {
            texts.iter().filter_map(|text| Requirement::parse(text)).collect()
        };
        let mut requirements = match (&self.custom.requirements, packages) {
            (Some(texts), _) => parse(texts),
            (None, Packages::Declared | Packages::Later | Packages::Undated) => {
                declared.for_tests(true)
            }
            (None, Packages::Unpinned) => declared.for_tests(false),
            (None, Packages::Minimal) => declared.minimal(),
        };
        if packages != Packages::Minimal && self.custom.requirements.is_none() {
            requirements.extend(self.dropped.iter().cloned());
        }
        // Until Python 3.12 every virtual environment had it, so code used it without saying so.
        if matches!(packages, Packages::Unpinned | Packages::Minimal)
            && self.custom.requirements.is_none()
            && self.as_of < SETUPTOOLS_LEFT_VENVS
        {
            requirements.push(Requirement::named("setuptools"));
        }
        if let Some(extensions) = Extensions::of(&self.commit, project) {
            requirements.extend(extensions.requirements);
        }
        let added = parse(&self.custom.add);
        requirements.retain(|requirement| added.iter().all(|add| add.name != requirement.name));
        requirements.extend(added);
        requirements
    }

    fn install(
        &self,
        mut requirements: Vec<Requirement>,
        project: &Project,
        interpreter: &Interpreter,
        as_of: Option<NaiveDate>,
    ) -> Result<Attempt<(Box<Environment>, PathBuf)>> {
        let (locked, siblings) =
            (locked_versions(&self.commit), self.siblings.take_from(&mut requirements));
        let resolved =
            self.installer.resolve(&requirements, &locked, &project.name, interpreter, as_of);
        let lock = match resolved? {
            Ok(lock) => lock,
            Err(why) => return Ok(Err(why)),
        };
        let installed = self.installer.install(interpreter, &lock, as_of)?;
        let root = self.root.clone();
        let in_root = |command| match shlex::try_quote(&root) {
            Ok(folder) if !root.is_empty() => format!("cd ./{folder} && {command}"),
            _ => command,
        };
        let build_ext = Extensions::of(&self.commit, project).map(|found| in_root(found.command));
        let (project, pytest) = (project.clone(), PytestConfig::of(&self.commit));
        let python = Python {
            python: interpreter.minor,
            as_of,
            lock,
            project,
            pytest,
            root,
            siblings,
            cargo: self.cargo.clone().map(Box::new),
        };
        let (build, variables) =
            (self.custom.build.clone().or(build_ext), self.custom.variables.clone());
        let environment = self.request.environment(Ecosystem::Python(python), build, variables)?;
        Ok(installed.map(|venv| (Box::new(environment), venv)))
    }

    /// The base of a change runs in the environment of its head, and a solution may keep what the head drops.
    fn dropped_requirements(
        &mut self,
        own: &Project,
        interpreter: &Interpreter,
    ) -> Result<Vec<Requirement>> {
        let Some(sha) = Commit::first_parent(self.request.clone, self.request.sha)? else {
            return Ok(Vec::new());
        };
        let parent = Commit::open(self.request.clone, &sha)?.within(&self.root);
        let is_manifest = |path: &&str| {
            ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"].contains(path)
        };
        if parent.paths().filter(is_manifest).all(|path| parent.id(path) == self.commit.id(path)) {
            return Ok(Vec::new());
        }
        let needs = |project: &Project| {
            let all = project.requires.iter().filter_map(|text| Requirement::parse(text));
            Vec::from_iter(all.filter(|one| one.clone().take_extra().is_none()))
        };
        let (mut before, now) = (needs(&self.project(&sha, interpreter)?), needs(own));
        before.retain(|old| now.iter().all(|new| new.name != old.name));
        Ok(before)
    }

    /// Builds the wheel with the tools of its day, or else with today's.
    fn project(&mut self, sha: &str, interpreter: &Interpreter) -> Result<Project> {
        let commit = &Commit::open(self.request.clone, sha)?.within(&self.root);
        if !project::is_buildable(commit, "") {
            return Ok(Project::unbuilt(commit));
        }
        if self.cargo.is_some() {
            return Ok(Project::with_crate(commit));
        }
        let version = project::tagged_version(commit);
        let key = digest(&(2, project::packaging_inputs(commit), &version, interpreter.minor));
        let remembered = self.installer.folder.join(format!("projects/{key}.json"));
        let _building = lock(&remembered.with_extension("lock"))?;
        if let Ok(Ok(project)) = fs::read(&remembered).map(|json| serde_json::from_slice(&json)) {
            return Ok(project);
        }
        for as_of in [Some(self.as_of), None] {
            let scratch = scratch(self.request.context)?;
            let tree = scratch.path().join("tree");
            crate::git::checkout(self.request.clone, sha, &tree)?;
            let wheel = self.installer.build_wheel(
                &tree,
                &join(".", &self.root),
                interpreter,
                &version,
                as_of,
            )?;
            let read = |wheel| Project::from_wheel(wheel, commit).map_err(|e| e.to_string());
            match wheel.and_then(read) {
                Ok(project) => {
                    fs::write(&remembered, serde_json::to_vec(&project)?)?;
                    return Ok(project);
                }
                Err(why) => {
                    let day = as_of.map_or("today".to_owned(), |day| day.to_string());
                    self.tried.push(format!("building the project as of {day}: {why}"));
                }
            }
        }
        Ok(Project::unbuilt(commit))
    }

    fn trial(&self, environment: &Environment, venv: PathBuf) -> Result<Report> {
        if self.files.is_empty() {
            return Ok(Report::default());
        }
        // pytest rewrites its plugins as it imports them. Let it keep that work, the first time.
        let used = venv.with_extension("used");
        let report = self.request.trial(environment, &self.files, |command| {
            if !used.exists() {
                command.writable(&venv, VENV);
            }
        })?;
        fs::write(used, "")?;
        Ok(report)
    }
}

/// The request's own or else those nearest the top of the test folder: deeper ones are often examples
/// or special cases.
fn trial_files(request: &Request, commit: &Commit) -> Vec<String> {
    let own = request.own_tests(commit);
    if !own.is_empty() {
        return own;
    }
    let is_test = |path: &&str| path.ends_with(".py") && layout::is_test_file(path);
    let mut files: Vec<&str> = commit.paths().filter(is_test).collect();
    files.sort_by_key(|path| (!path.starts_with("test"), path.matches('/').count()));
    files.into_iter().take(TRIAL_FILES).map(String::from).collect()
}
