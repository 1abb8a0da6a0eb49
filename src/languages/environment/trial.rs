//! Makes an environment for a request, and puts it to a trial on the commit's tests.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::{Environment, Request};
use crate::git::commit::Commit;
use crate::languages::Ecosystem;
use crate::languages::runner::{self, Session};
use crate::model::report::Report;
use crate::model::selection::Selection;
use crate::sandbox::files::scratch;
use crate::sandbox::{Command, platform};

/// A state's tree has no history. This gives it one commit, the same every time.
const MAKE_REPOSITORY: &str = "[ -e .git ] || (git init --quiet && git add --all && \
    GIT_AUTHOR_DATE='2000-01-01T00:00Z' GIT_COMMITTER_DATE='2000-01-01T00:00Z' \
    git -c user.name=tests -c user.email=tests@example.invalid commit --quiet --message=Base)";

impl Request<'_> {
    /// The environment of `ecosystem`, with what the commit needs in any language.
    pub fn environment(
        &self,
        ecosystem: Ecosystem,
        build: Option<String>,
        variables: BTreeMap<String, String>,
    ) -> Result<Environment> {
        static ASKS_GIT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"["']git["', ]+(rev-parse|describe|ls-files|log|status|show)\b|["'/]\.git["']"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let commit = Commit::open(self.clone, self.sha)?;
        let needs_git =
            self.own_tests(&commit).iter().any(|file| ASKS_GIT.is_match(&commit.read(file)));
        let steps = needs_git.then(|| MAKE_REPOSITORY.to_owned()).into_iter().chain(build);
        Ok(Environment {
            repo: self.repo.to_owned(),
            platform: platform(),
            ecosystem,
            build: steps.filter(|script| !script.is_empty()).reduce(|a, b| format!("{a}\n{b}")),
            variables,
            submodules: self.available_submodules(&commit),
        })
    }

    /// Collects the tests of `files` in a checkout of the commit. `adjust` has the last word on the command.
    pub fn trial(
        &self,
        environment: &Environment,
        files: &[String],
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Report> {
        let Self { sandbox, context, clone, sha, timeout, log, .. } = *self;
        let scratch = scratch(context)?;
        let (scratch, tree) = (scratch.path(), &scratch.path().join("tree"));
        crate::git::checkout(clone, sha, tree)?;
        environment.fill_submodules(&[], (clone, tree), context)?;
        let mut command = Command::new(Vec::<String>::new(), tree);
        command.limits.time = timeout;
        let ready = environment.provide(sandbox, context)?;
        ready.activate(sandbox, tree, scratch, &mut command)?;
        adjust(&mut command);
        let session = Session {
            runner: runner::named(self.runner)?,
            sandbox,
            environment,
            tree,
            scratch,
            files,
            selection: &Selection::default(),
            test_timeout: Duration::from_secs(60),
            collect_only: true,
        };
        ready.test(&session, &command, true, &mut log.try_clone()?)
    }
}
