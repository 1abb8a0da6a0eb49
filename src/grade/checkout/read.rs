//! Turns edited folders into patches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use tracing::{info, warn};

use super::{LABEL, Label, WORKSPACE, aliases, fingerprint, folders_in, in_parallel};
use crate::engine::error::{listed, problem, usage};
use crate::engine::pipeline::operator::Context;
use crate::engine::store::Snapshot;
use crate::grade::agent::{Diff, Workspace};
use crate::grade::predictions::Patches;
use crate::grade::{Grader, Mode, Notes, Run, Source, Start, Task};
use crate::model::report::name;
use crate::sandbox::files::scratch;

const RENEW: &str = "check it out again: the same folder keeps its edits if only the tests have \
    changed. `--release NAME` grades on an earlier release, and `--store DIR` on another store";

/// The tasks' folders that `--predictions` names.
pub struct Edited {
    pub mode: Mode,
    pub start: Start,
    /// The release that they were checked out from.
    pub release: Option<String>,
    attempts: usize,
    folders: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    label: Label,
    /// Counted from 0.
    attempt: usize,
}

impl Edited {
    /// Each of `dirs` is an attempt. `mode` and `start` only choose among the folders, and never
    /// change what one is filed as.
    pub fn open(dirs: &[&Path], mode: Option<Mode>, start: Option<Start>) -> Result<Self> {
        let mut folders = Vec::new();
        for (attempt, dir) in dirs.iter().enumerate() {
            let before = folders.len();
            for path in folders_in(dir)? {
                match Label::read(&path) {
                    Ok(label) => folders.push(Folder { path, label, attempt }),
                    Err(error) if path == *dir => return Err(error),
                    Err(error) => warn!("{error:#}; that folder is not graded"),
                }
            }
            if folders.len() == before {
                let hint = format!(
                    "name a folder that `foresight checkout` wrote: one with {LABEL}, or with folders that have it"
                );
                bail!(problem(format!("{}: no task's folder is here", dir.display()), hint));
            }
        }
        let kind = |Folder { path, label, .. }: &Folder| {
            let (mode, start) = (name(label.mode), name(label.start));
            format!("{} was checked out in mode {mode}, from {start}", path.display())
        };
        let (chosen, others): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| {
            mode.is_none_or(|mode| mode == folder.label.mode)
                && start.is_none_or(|start| start == folder.label.start)
        });
        let Some(first) = chosen.first() else {
            let other = others.first().context("no folder is named")?;
            bail!(usage(kind(other), "leave out --mode and --start: a folder keeps its own"));
        };
        let (mode, start) = (first.label.mode, first.label.start);
        if let Some(odd) = chosen.iter().find(|f| (f.label.mode, f.label.start) != (mode, start)) {
            let message = format!("{}, but {}", kind(first), kind(odd));
            bail!(usage(message, "a run has one mode and start; choose with --mode and --start"));
        }
        for other in &others {
            warn!("{}, and is not graded", kind(other));
        }
        let release = chosen.iter().find_map(|folder| folder.label.release.clone());
        Ok(Self { mode, start, release, attempts: dirs.len(), folders: chosen })
    }

    /// The gradeable instances of `snapshot` that have a folder.
    pub fn instances(&self, snapshot: &Snapshot) -> Result<BTreeSet<String>> {
        let (ids, mut found, mut refusals) = (aliases(snapshot)?, BTreeSet::new(), Vec::new());
        for Folder { path, label, .. } in &self.folders {
            found.extend(label.instances.keys().filter_map(|alias| ids.get(alias).cloned()));
            if !label.instances.keys().all(|alias| ids.contains_key(alias)) {
                refusals.push(format!(
                    "{}: its instance has changed or gone since the checkout, or is another store's",
                    path.display()
                ));
            }
        }
        refuse(refusals, !found.is_empty()).map(|()| found)
    }

    /// Those of `instances` that are as they were when checked out, each attempt's patches, and
    /// what those lack.
    pub fn patches(
        &self,
        grader: &Grader,
        snapshot: &Snapshot,
        instances: Vec<String>,
    ) -> Result<(Vec<String>, Vec<Patches>, Notes)> {
        let run = Run::unnamed(self.mode, self.start, Source::Agent { attempts: 1 }, instances);
        let tasks: Vec<Task> = grader.tasks(snapshot, run)?.rows()?;
        let tasks = BTreeMap::from_iter(tasks.iter().map(|task| (&task.instance_id, task)));
        let (ids, mut refusals) = (aliases(snapshot)?, Vec::new());
        let (mut taken, mut accepted) = (BTreeMap::new(), Vec::new());
        for folder in &self.folders {
            let (path, mut own) = (folder.path.display(), Vec::new());
            for (alias, hash) in &folder.label.instances {
                let Some(&task) = ids.get(alias).and_then(|id| tasks.get(id)) else { continue };
                let id = &task.instance_id;
                if *hash != task.instance_hash
                    || folder.label.task != fingerprint(task, self.mode, self.start)
                {
                    refusals.push(format!(
                        "{path}: {id}, or its {LABEL}, has changed since the checkout"
                    ));
                } else if let Some(first) = taken.get(&(id, folder.attempt)) {
                    warn!(
                        "{path} is not graded for {id}, since {first} is; each --predictions is one attempt"
                    );
                } else {
                    taken.insert((id, folder.attempt), folder.path.display());
                    own.push(task);
                }
            }
            accepted.extend((!own.is_empty()).then_some((folder, own)));
        }
        refuse(refusals, !accepted.is_empty())?;

        let context = &grader.options.context;
        let diffs = in_parallel(context.jobs, &accepted, |(folder, tasks)| {
            patch(&folder.path.join(WORKSPACE), tasks[0], context)
        })?;
        let untouched = diffs.iter().flatten().filter(|(patch, _)| patch.is_empty()).count();
        if untouched > 0 {
            info!("{untouched} of {} folder(s) have no edits", diffs.len());
        }
        let (mut patches, mut notes) = (vec![Patches::new(); self.attempts], Notes::new());
        for ((folder, tasks), diff) in accepted.iter().zip(diffs) {
            let (patch, note) = match diff {
                Ok((patch, note)) => (Some(patch), note),
                Err(error) => (None, Some(format!("no patch: {error:#}"))),
            };
            note.iter().for_each(|note| warn!("{}: {note}", folder.path.display()));
            for Task { instance_id: id, .. } in tasks {
                patches[folder.attempt].extend(patch.clone().map(|patch| (id.clone(), patch)));
                notes.extend(note.clone().map(|note| ((id.clone(), folder.attempt + 1), note)));
            }
        }
        let covered = BTreeSet::from_iter(taken.into_keys().map(|(id, _)| id.clone()));
        Ok((covered.into_iter().collect(), patches, notes))
    }
}

/// Refused folders stop a run only if they leave it nothing to grade.
fn refuse(refusals: Vec<String>, are_others_left: bool) -> Result<()> {
    let (count, lines) = (refusals.len(), listed(refusals.into_iter()));
    if !are_others_left {
        bail!(problem(format!("no folder can be graded:{lines}"), RENEW));
    } else if count > 0 {
        warn!("{count} checkout(s) are not graded:{lines}\n  {RENEW}");
    }
    Ok(())
}

/// With a note, if it leaves files out.
fn patch(workspace: &Path, task: &Task, context: &Context) -> Result<(String, Option<String>)> {
    ensure!(workspace.is_dir(), "it has no folder `{WORKSPACE}`");
    let ((clone, sha), scratch) = (task.origin()?, scratch(context)?);
    let Diff { patch, left_out } =
        Workspace::create(clone, sha, scratch.path())?.diff_of(workspace)?;
    let note =
        (!left_out.is_empty()).then(|| format!("too large for the patch: {}", left_out.join(", ")));
    Ok((patch.context("its changes are too many or too large")?, note))
}
