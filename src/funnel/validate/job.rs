//! One state as a job: plain data in, plain data out, so that it can run on any machine.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baked::{Baked, Unpacked};
use super::in_image;
use super::tree::{self, Built};
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::languages::environment::Environment;
use crate::languages::runner;
use crate::languages::runner::build_and_test;
use crate::languages::runner::{Runner, Session};
use crate::model::report::{Report, StateStatus};
use crate::model::selection::Selection;
use crate::model::state::JobLimits;
use crate::model::state::TreeSpec;
use crate::sandbox::Isolation;
use crate::sandbox::files::{create_log, scratch};
use crate::sandbox::{Command, Sandbox, platform};

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub tree: TreeSpec,
    #[serde(flatten)]
    pub selection: Selection,
    pub environment: Environment,
    pub runner: String,
    /// Tells repeats of one state apart.
    pub attempt: i64,
    pub limits: JobLimits,
    /// A tier 3 image that holds the environment; the sandbox is then that image's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct JobResult {
    #[serde(flatten)]
    pub report: Report,
    pub missing_files: Vec<String>,
    pub seconds: f64,
    pub platform: String,
    pub test_cmd: String,
    pub log: String,
}

impl Job {
    /// An error is a fault of the harness. Whatever the repository's code does is a result.
    pub fn run(&self, clone: &Path, sandbox: &Sandbox, context: &Context) -> Result<JobResult> {
        let started = Instant::now();
        let runner = runner::named(&self.runner)?;
        let (mut log_file, log) = create_log(context, "tests", &digest(self))?;
        let scratch = scratch(context)?;
        let tree = scratch.path().join("tree");
        let mut missing_files = Vec::new();
        let by_path_alone = self.environment.parts_by_path_alone();
        let spec = TreeSpec { by_path_alone, ..self.tree.clone() };
        let mut report = match tree::build(clone, &spec, &tree)? {
            Built::Ready(checkout) => {
                if checkout.skipped_files > 0 {
                    let count = checkout.skipped_files;
                    writeln!(
                        log_file,
                        "[{count} file(s) left out: not in the clone, or links out of the tree]"
                    )?;
                }
                if !checkout.restored.is_empty() {
                    writeln!(log_file, "[the patch was overruled at {:?}]", checkout.restored)?;
                }
                self.environment.fill_submodules(&checkout.submodules, (clone, &tree), context)?;
                let files = checkout.test_files;
                missing_files = self.tree.runnable_files();
                missing_files.retain(|file| !files.contains(file));
                let session = self.session(runner, sandbox, &tree, scratch.path(), &files);
                self.test(&session, clone, context, &mut log_file)?
            }
            Built::Unappliable { status, detail } => Report::without_tests(status, detail),
        };
        report.keep_only(&self.selection.only_tests);
        if report.state_status != StateStatus::Ran {
            writeln!(log_file, "\n[{}]", report.detail)?;
        }
        let files = self.tree.runnable_files();
        Ok(JobResult {
            report,
            missing_files,
            seconds: started.elapsed().as_secs_f64(),
            platform: platform(),
            test_cmd: self.environment.test_cmd(&files).unwrap_or_else(|| runner.test_cmd(&files)),
            log,
        })
    }

    fn session<'a>(
        &'a self,
        runner: &'a dyn Runner,
        sandbox: &'a Sandbox,
        tree: &'a Path,
        scratch: &'a Path,
        files: &'a [String],
    ) -> Session<'a> {
        let test_timeout = Duration::from_secs(self.limits.test_timeout.into());
        let (environment, selection, collect_only) = (&self.environment, &self.selection, false);
        Session {
            runner,
            sandbox,
            environment,
            tree,
            scratch,
            files,
            selection,
            test_timeout,
            collect_only,
        }
    }

    fn test(
        &self,
        session: &Session,
        clone: &Path,
        context: &Context,
        log: &mut dyn Write,
    ) -> Result<Report> {
        let Session { sandbox, tree, scratch, .. } = *session;
        if Isolation::of(context).is_in_image {
            let baked = Baked::of_this_image()?;
            let test = || {
                in_image::test(&baked, session.files, &self.selection, self.limits, scratch, log)
            };
            return in_image::with_tree(&baked, tree, false, test);
        }
        let mut command = limited_command(self.limits, tree);
        command.hide(clone);
        if let Some(image) = &self.image {
            let unpacked = Unpacked::of(image, &self.environment, sandbox, context)?;
            unpacked.activate(tree, scratch, &mut command)?;
            return build_and_test(session, &command, log);
        }
        let ready = self.environment.provide(sandbox, context)?;
        ready.activate(sandbox, tree, scratch, &mut command)?;
        ready.test(session, &command, self.tree.patch.is_none(), log)
    }
}

/// A command in `tree` that has the limits of a whole state.
pub(super) fn limited_command(limits: JobLimits, tree: &Path) -> Command {
    let mut command = Command::new(Vec::<String>::new(), tree);
    command.limits.time = Duration::from_secs(limits.timeout.into());
    command.limits.memory_bytes = u64::from(limits.memory_mb) << 20;
    command
}
