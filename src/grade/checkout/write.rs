//! Writes tasks' folders. Nothing that a solver may have edited is ever replaced.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{LABEL, Label, STATEMENT, WORKSPACE, aliases, fingerprint, folders_in, in_parallel};
use crate::engine::error::{problem, usage};
use crate::engine::store::{Snapshot, files};
use crate::git::paths::file_name;
use crate::grade::agent::Workspace;
use crate::grade::{Grader, Mode, Run, Source, Start, Task};
use crate::model::report::name;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Written,
    /// The folder had this task's workspace already.
    Kept,
    Failed,
}

/// What became of one instance.
#[derive(Serialize)]
pub struct Outcome {
    pub instance_id: String,
    pub folder: Option<PathBuf>,
    pub state: State,
    pub detail: Option<String>,
}

/// Writes a folder in `dir` for each task of `instances`; or, if `is_single`, makes `dir` that folder.
pub fn write(
    grader: &Grader,
    snapshot: &Snapshot,
    instances: Vec<String>,
    (mode, start): (Mode, Start),
    (dir, is_single): (&Path, bool),
) -> Result<Vec<Outcome>> {
    if !is_single {
        require_room_for_many(dir, mode, start)?;
    }
    let (ids, mut outcomes) = (aliases(snapshot)?, Vec::new());
    let alias_of: BTreeMap<&String, &String> = ids.iter().map(|(alias, id)| (id, alias)).collect();
    let mut sharing: BTreeMap<String, Vec<Task>> = BTreeMap::new();
    let run = Run::unnamed(mode, start, Source::Agent { attempts: 1 }, instances);
    for task in grader.tasks(snapshot, run)?.rows::<Task>()? {
        match task.require_ready() {
            Ok(()) => sharing.entry(fingerprint(&task, mode, start)).or_default().push(task),
            Err(error) if is_single => return Err(error),
            Err(_) => outcomes.push(Outcome {
                instance_id: task.instance_id,
                folder: None,
                state: State::Failed,
                detail: task.not_ready,
            }),
        }
    }

    let (sharing, release) = (Vec::from_iter(sharing), &grader.release);
    let written = in_parallel(grader.options.context.jobs, &sharing, |(fingerprint, tasks)| {
        let own_name = format!("{}-{fingerprint:.10}", file_name(&tasks[0].repo));
        let folder = if is_single { dir.to_owned() } else { dir.join(own_name) };
        let entry = |task: &Task| {
            Some(((*alias_of.get(&task.instance_id)?).clone(), task.instance_hash.clone()))
        };
        let label = Label {
            task: fingerprint.clone(),
            mode,
            start,
            release: release.clone(),
            instances: tasks.iter().filter_map(entry).collect(),
        };
        let state = write_folder(&folder, &tasks[0], label, |alias| ids.contains_key(alias));
        (folder, state)
    })?;
    for ((_, tasks), (folder, state)) in sharing.into_iter().zip(written) {
        let (folder, state, detail) = match state {
            Ok(state) => (Some(folder), state, None),
            Err(error) if is_single => return Err(error),
            Err(error) => (None, State::Failed, Some(format!("{error:#}"))),
        };
        outcomes.extend(tasks.into_iter().map(|Task { instance_id, .. }| Outcome {
            instance_id,
            folder: folder.clone(),
            state,
            detail: detail.clone(),
        }));
    }
    outcomes.sort_by(|a, b| a.instance_id.cmp(&b.instance_id));
    Ok(outcomes)
}

/// A told statement beside a blind task would give its answer away.
fn require_room_for_many(dir: &Path, mode: Mode, start: Start) -> Result<()> {
    let hint = "name another folder";
    if dir.join(LABEL).exists() {
        bail!(usage(format!("{} is the folder of one task", dir.display()), hint));
    }
    let mut labels = folders_in(dir)?.into_iter().filter_map(|folder| Label::read(&folder).ok());
    if let Some(other) = labels.find(|label| (label.mode, label.start) != (mode, start)) {
        let (dir, mode, start) = (dir.display(), name(other.mode), name(other.start));
        bail!(usage(format!("{dir} has tasks of another kind: mode {mode}, from {start}"), hint));
    }
    Ok(())
}

/// Adds what `folder` lacks. The label comes first, so that a second call can end what the first began.
fn write_folder(
    folder: &Path,
    task: &Task,
    mut label: Label,
    is_known: impl Fn(&str) -> bool,
) -> Result<State> {
    let taken = |by: &str| {
        let message = format!("{} holds {by}, and is left as it is", folder.display());
        problem(message, "name a new or empty folder")
    };
    if folder.join(LABEL).exists() {
        let earlier = Label::read(folder)?;
        if earlier.task != label.task {
            bail!(taken("another task, mode or statement"));
        }
        for (alias, hash) in earlier.instances.into_iter().filter(|(alias, _)| is_known(alias)) {
            label.instances.entry(alias).or_insert(hash);
        }
    } else if !files::names(folder)?.is_empty() {
        bail!(taken("other files"));
    }
    files::replace(&folder.join(LABEL), &serde_json::to_vec_pretty(&label)?)?;
    if !folder.join(STATEMENT).exists() {
        let statement = format!("{}\n", task.statement.as_deref().unwrap_or_default().trim_end());
        files::create(&folder.join(STATEMENT), statement.as_bytes())?;
    }
    let workspace = folder.join(WORKSPACE);
    if workspace.symlink_metadata().is_ok() {
        return Ok(State::Kept);
    }
    let staging = tempfile::tempdir_in(folder).with_context(|| files::cannot_write(folder))?;
    let (clone, sha) = task.origin()?;
    let created = Workspace::create(clone, sha, staging.path())?;
    fs::rename(created.tree(), &workspace).with_context(|| files::cannot_write(&workspace))?;
    Ok(State::Written)
}
