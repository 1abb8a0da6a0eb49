//! Tries the likeliest ways to make a commit's environment, until its tests can be collected.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use chrono::NaiveDate;

use super::declared::{Declared, locked_versions};
use super::extensions::Extensions;
use super::install::Installer;
use super::interpreter::{Candidates, Interpreter};
use super::project::{self, Project};
use super::pytest_config::PytestConfig;
use super::requirement::Requirement;
use super::venv::{Python, VENV};
use crate::engine::digest;
use crate::git::commit::Commit;
use crate::languages::environment::download::{Attempt, GRACE};
use crate::languages::environment::{Environment, Inferred, Override, Request};
use crate::languages::runner::{Session, build_and_test};
use crate::languages::{Ecosystem, layout, runner};
use crate::model::report::{Report, StateStatus};
use crate::sandbox::files::{Scratch, lock, scratch};
use crate::sandbox::{Command, platform};

/// How many test files are collected to see that an environment works.
const TRIAL_FILES: usize = 3;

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
    let mut search = Search { request, commit, custom, installer, as_of, tried: Vec::new() };
    let project = search.project(first)?;
    search.try_recipes(&project, &interpreters)
}

struct Search<'a> {
    request: &'a Request<'a>,
    commit: Commit,
    custom: Override,
    installer: Installer<'a>,
    as_of: NaiveDate,
    tried: Vec<String>,
}

impl Search<'_> {
    fn try_recipes(mut self, project: &Project, interpreters: &[Interpreter]) -> Result<Inferred> {
        let declared = Declared::of(&self.commit, project, self.request.runner);
        let mut seen = Vec::new();
        let mut fallback = None;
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
            let (environment, venv) =
                match self.install(&requirements, project, interpreter, as_of)? {
                    Ok(installed) => installed,
                    Err(why) => {
                        self.tried.push(format!("{recipe}: {why}"));
                        continue;
                    }
                };
            let Some(report) = self.failed_trial(&environment, &venv)? else {
                return Ok(Inferred::Found { environment, recipe, tried: self.tried });
            };
            let why = report.collection_errors.first().map_or(&report.detail, |e| &e.message);
            self.tried.push(format!("{recipe}: no test was collected: {why}"));
            if report.state_status == StateStatus::Ran && fallback.is_none() {
                fallback = Some((environment, recipe));
            }
        }
        // The files of the trial may be broken themselves; the chain's own tests will tell.
        Ok(match fallback {
            Some((environment, recipe)) => {
                Inferred::Doubtful { environment, recipe, tried: self.tried }
            }
            None => Inferred::NotFound { reason: "install_failed", tried: self.tried },
        })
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
        requirements: &[Requirement],
        project: &Project,
        interpreter: &Interpreter,
        as_of: Option<NaiveDate>,
    ) -> Result<Attempt<(Box<Environment>, PathBuf)>> {
        let locked = locked_versions(&self.commit);
        let resolved =
            self.installer.resolve(requirements, &locked, &project.name, interpreter, as_of);
        let lock = match resolved? {
            Ok(lock) => lock,
            Err(why) => return Ok(Err(why)),
        };
        let installed = self.installer.install(interpreter, &lock, as_of)?;
        let build_ext = Extensions::of(&self.commit, project).map(|found| found.command);
        let (project, pytest) = (project.clone(), PytestConfig::of(&self.commit));
        let python = Python { python: interpreter.minor, as_of, lock, project, pytest };
        let environment = Environment {
            repo: self.request.repo.to_owned(),
            platform: platform(),
            ecosystem: Ecosystem::Python(python),
            build: self.custom.build.clone().or(build_ext).filter(|script| !script.is_empty()),
            variables: self.custom.variables.clone(),
        };
        Ok(installed.map(|venv| (Box::new(environment), venv)))
    }

    /// Builds the wheel with the tools of its day, or else with today's.
    fn project(&mut self, interpreter: &Interpreter) -> Result<Project> {
        if !project::is_buildable(&self.commit) {
            return Ok(Project::unbuilt(&self.commit));
        }
        let version = project::tagged_version(&self.commit);
        let key =
            digest(&(1, project::packaging_inputs(&self.commit), &version, interpreter.minor));
        let remembered = self.installer.folder.join(format!("projects/{key}.json"));
        let _building = lock(&remembered.with_extension("lock"))?;
        if let Ok(Ok(project)) = fs::read(&remembered).map(|json| serde_json::from_slice(&json)) {
            return Ok(project);
        }
        for as_of in [Some(self.as_of), None] {
            let (_scratch, tree) = self.check_out()?;
            let wheel = self.installer.build_wheel(&tree, interpreter, &version, as_of)?;
            let read = |wheel| Project::from_wheel(wheel, &self.commit).map_err(|e| e.to_string());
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
        Ok(Project::unbuilt(&self.commit))
    }

    fn check_out(&self) -> Result<(Scratch, PathBuf)> {
        let scratch = scratch(self.request.context)?;
        let tree = scratch.path().join("tree");
        crate::git::checkout(self.request.clone, self.request.sha, &tree)?;
        Ok((scratch, tree))
    }

    /// Collects a few test files, and gives the report if that yields no test.
    fn failed_trial(&self, environment: &Environment, venv: &Path) -> Result<Option<Report>> {
        let Request { sandbox, context, runner, .. } = *self.request;
        let python = Python::of(environment)?;
        let files = self.trial_files();
        let key = digest(&(venv, &python.pytest, &environment.build, &environment.variables));
        let passed = self.installer.folder.join(format!("trials/{key}"));
        if files.is_empty() || passed.exists() {
            return Ok(None);
        }
        let runner = runner::named(runner)?;
        let (scratch, tree) = self.check_out()?;
        let mut command = Command::new(Vec::<String>::new(), &tree);
        command.limits.time = self.request.timeout;
        let ready = environment.provide(sandbox, context)?;
        ready.activate(sandbox, &tree, scratch.path(), &mut command)?;
        // pytest rewrites its plugins as it imports them. Let it keep that work, this once.
        command.writable(venv, VENV);
        let session = Session {
            runner,
            sandbox,
            environment,
            tree: &tree,
            scratch: scratch.path(),
            files: &files,
            test_timeout: Duration::from_secs(60),
            collect_only: true,
        };
        let report = build_and_test(&session, &command, &mut self.request.log.try_clone()?)?;
        if report.state_status != StateStatus::Ran || report.tests.is_empty() {
            return Ok(Some(report));
        }
        fs::create_dir_all(self.installer.folder.join("trials"))?;
        fs::write(passed, "")?;
        Ok(None)
    }

    /// Those nearest the top of the test folder: deeper ones are often examples or special cases.
    fn trial_files(&self) -> Vec<String> {
        let is_test = |path: &&str| path.ends_with(".py") && layout::is_test_file(path);
        let mut files: Vec<&str> = self.commit.paths().filter(is_test).collect();
        files.sort_by_key(|path| (!path.starts_with("test"), path.matches('/').count()));
        files.into_iter().take(TRIAL_FILES).map(String::from).collect()
    }
}
