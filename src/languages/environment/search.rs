//! Keeps track of the recipes that are tried for a commit, and puts each to a trial.

use std::fs;
use std::io::Write;

use anyhow::Result;

use super::download::{Attempt, Downloader};
use super::toolchain::Tool;
use super::{Environment, Inferred, Override, Request};
use crate::engine::digest;
use crate::engine::error::problem;
use crate::git::commit::Commit;
use crate::git::paths;
use crate::languages::Ecosystem;
use crate::model::report::StateStatus;

/// How many test files are collected to see that an environment works.
const TRIAL_FILES: usize = 3;

/// Tests in these folders need more than the project's own, or are input to other tests.
const UNTYPICAL: &[&str] =
    &["e2e", "example", "fixture", "node_modules", "playground", "sample", "testdata", "vendor"];

pub struct Search<'a> {
    pub request: &'a Request<'a>,
    pub commit: Commit,
    pub custom: Override,
    pub downloader: Downloader<'a>,
    pub tried: Vec<String>,
    /// The best so far, with how many of the trial's files it could not collect.
    best: Option<(usize, Environment, String)>,
}

impl<'a> Search<'a> {
    pub fn new(request: &'a Request<'a>) -> Result<Self> {
        let commit = Commit::open(request.clone, request.sha)?;
        let custom = Override::select(request.overrides, request.repo, commit.date());
        let downloader = Downloader::for_request(request)?;
        Ok(Self { request, commit, custom, downloader, tried: Vec::new(), best: None })
    }

    /// The series that the pipeline asks for.
    pub fn chosen_series(&self, tool: &'static Tool) -> Result<Option<u32>> {
        let parse = |text: &String| {
            let hint = "write it like \"1.22\" for Go or Rust, and like \"20\" for Java or Node.js";
            let invalid =
                || problem(format!("the recipe's toolchain `{text}` is no version"), hint);
            tool.series_in(text).ok_or_else(invalid)
        };
        self.custom.toolchain.as_ref().map(parse).transpose()
    }

    /// Whether a recipe has given tests, if not from every file of its trial.
    pub fn has_tests(&self) -> bool {
        self.best.is_some()
    }

    pub fn has_every_file(&self) -> bool {
        matches!(self.best, Some((0, ..)))
    }

    /// Gives true if the recipe collects every file of its trial, so that no other can be better.
    pub fn attempt(
        &mut self,
        recipe: String,
        installed: Attempt<Ecosystem>,
        build: Option<String>,
        is_test: fn(&str) -> bool,
    ) -> Result<bool> {
        let ecosystem = match installed {
            Ok(ecosystem) => ecosystem,
            Err(why) => {
                self.tried.push(format!("{recipe}: {why}"));
                return Ok(false);
            }
        };
        let (build, variables) =
            (self.custom.build.clone().or(build), self.custom.variables.clone());
        let environment = self.request.environment(ecosystem, build, variables)?;
        let files = self.trial_files(is_test);
        let versions = Vec::from_iter(files.iter().map(|file| (file, self.commit.id(file))));
        let trials = self.downloader.folder.join("trials");
        let passed = trials.join(digest(&(&environment, self.request.runner, &versions)));
        if !files.is_empty() && !passed.exists() {
            writeln!(&mut self.request.log.try_clone()?, "== trial of {recipe}")?;
            let report = self.request.trial(&environment, &files, |_| ())?;
            let works = report.state_status == StateStatus::Ran && !report.tests.is_empty();
            let errors = report.collection_errors;
            if !works || !errors.is_empty() {
                let why = errors
                    .first()
                    .filter(|_| report.state_status == StateStatus::Ran)
                    .map_or(report.detail, |error| {
                        format!("{} was not collected: {}", error.file, error.message)
                    });
                self.tried.push(format!("{recipe}: {why}"));
                if works && self.best.as_ref().is_none_or(|best| errors.len() < best.0) {
                    self.best = Some((errors.len(), environment, recipe));
                }
                return Ok(false);
            }
            fs::create_dir_all(trials)?;
            fs::write(passed, "")?;
        }
        self.best = Some((0, environment, recipe));
        Ok(true)
    }

    pub fn finish(self) -> Inferred {
        let tried = self.tried;
        match self.best {
            Some((_, environment, recipe)) => {
                Inferred::Found { environment: Box::new(environment), recipe, tried }
            }
            None => Inferred::NotFound { reason: "install_failed", tried },
        }
    }

    /// The request's own or, with none, the shallowest of the folder that has the most tests, which is
    /// the project proper.
    pub fn trial_files(&self, is_test: fn(&str) -> bool) -> Vec<String> {
        let own = self.request.own_tests(&self.commit);
        if !own.is_empty() {
            return own.into_iter().take(TRIAL_FILES).collect();
        }
        let is_typical = |path: &&str| !UNTYPICAL.iter().any(|name| path.contains(name));
        let mut files: Vec<&str> =
            self.commit.paths().filter(|path| is_test(path)).filter(is_typical).collect();
        let area = |path: &'_ str| paths::folders(path).take(2).last().unwrap_or("").to_owned();
        let mut sizes = std::collections::BTreeMap::<String, usize>::new();
        files.iter().for_each(|path| *sizes.entry(area(path)).or_default() += 1);
        files.sort_by_cached_key(|path| {
            (std::cmp::Reverse(sizes[&area(path)]), path.matches('/').count())
        });
        files.into_iter().take(TRIAL_FILES).map(String::from).collect()
    }
}
