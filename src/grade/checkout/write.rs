//! Writes tasks' folders. Nothing that a solver may have edited is ever replaced.
//!
//! A later task's workspace has an earlier one's answer. So tasks go out in rounds, each of which
//! has one task of each project, oldest first.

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
    /// It belongs to a later round.
    Waiting,
    Failed,
}

/// What became of one instance.
#[derive(Serialize)]
pub struct Outcome {
    pub instance_id: String,
    pub folder: Option<PathBuf>,
    pub state: State,
    pub round: Option<usize>,
    pub detail: Option<String>,
}

/// The chains that are one task to a solver.
struct Turn {
    fingerprint: String,
    tasks: Vec<Task>,
    /// Counted from 1.
    round: usize,
}

impl Turn {
    /// Without the owner, so that a fork counts as the same project.
    fn project(&self) -> &str {
        file_name(&self.tasks[0].repo)
    }

    fn folder_name(&self) -> String {
        format!("{}-{:.10}", self.project(), self.fingerprint)
    }
}

/// Gives each task its place among those of its project, by the age of the commit that it starts from.
fn in_rounds(sharing: BTreeMap<String, Vec<Task>>) -> Vec<Turn> {
    let turn = |(fingerprint, tasks)| Turn { fingerprint, tasks, round: 1 };
    let mut turns = Vec::from_iter(sharing.into_iter().map(turn));
    turns.sort_by(|a, b| a.project().cmp(b.project()));
    for own in turns.chunk_by_mut(|a, b| a.project() == b.project()) {
        // A task whose commit cannot be read comes last, and fails when it is written.
        let start = |turn: &Turn| {
            let (clone, sha) = turn.tasks[0].origin().ok()?;
            let (repo, id) = (crate::git::open(clone).ok()?, git2::Oid::from_str(sha).ok()?);
            let time = repo.find_commit(id).ok()?.time().seconds();
            Some((time, id, repo))
        };
        let starts = Vec::from_iter(own.iter().filter_map(start).map(|(time, id, _)| (time, id)));
        own.sort_by_cached_key(|turn| {
            let Some((time, id, repo)) = start(turn) else { return (i64::MAX, 0) };
            let tied = starts.iter().filter(|(other, _)| *other == time);
            (
                time,
                tied.filter(|(_, other)| repo.graph_descendant_of(id, *other) == Ok(true)).count(),
            )
        });
        own.iter_mut().zip(1..).for_each(|(turn, round)| turn.round = round);
    }
    turns
}

/// Writes a folder in `dir` for each task of `instances` in `round`; or, if `is_single`, makes `dir`
/// that folder. Tasks of earlier rounds have no outcome.
pub fn write(
    grader: &Grader,
    snapshot: &Snapshot,
    instances: Vec<String>,
    (mode, start): (Mode, Start),
    (dir, is_single): (&Path, bool),
    round: usize,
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
                round: None,
                detail: task.not_ready,
            }),
        }
    }

    let (turns, release) = (in_rounds(sharing), &grader.release);
    if let Some(last) = turns.iter().map(|turn| turn.round).max().filter(|last| *last < round) {
        bail!(usage(format!("there is no round {round}"), format!("the last is --round {last}")));
    }
    let present = if is_single { Vec::new() } else { folders_in(dir)? };
    let (due, waiting): (Vec<&Turn>, Vec<&Turn>) =
        turns.iter().filter(|turn| turn.round >= round).partition(|turn| turn.round == round);
    let written = in_parallel(grader.options.context.jobs, &due, |turn| {
        let Turn { fingerprint, tasks, .. } = turn;
        let folder = if is_single { dir.to_owned() } else { dir.join(turn.folder_name()) };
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
        if !present.contains(&folder) {
            require_only_earlier(turn, &turns, &present)?;
        }
        let state = write_folder(&folder, &tasks[0], label, |alias| ids.contains_key(alias))?;
        anyhow::Ok((Some(folder), state))
    })?;
    let waiting = waiting.into_iter().map(|turn| (turn, Ok((None, State::Waiting))));
    for (turn, state) in due.into_iter().zip(written).chain(waiting) {
        let (folder, state, detail) = match state {
            Ok((folder, state)) => (folder, state, None),
            Err(error) if is_single => return Err(error),
            Err(error) => (None, State::Failed, Some(format!("{error:#}"))),
        };
        outcomes.extend(turn.tasks.iter().map(|task| Outcome {
            instance_id: task.instance_id.clone(),
            folder: folder.clone(),
            state,
            round: Some(turn.round),
            detail: detail.clone(),
        }));
    }
    outcomes.sort_by(|a, b| a.instance_id.cmp(&b.instance_id));
    Ok(outcomes)
}

/// Of its project's folders, a new task may stand only beside those of earlier rounds.
fn require_only_earlier(turn: &Turn, turns: &[Turn], present: &[PathBuf]) -> Result<()> {
    for folder in present {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_earlier = |other: &Turn| other.round < turn.round && other.folder_name() == name;
        if name.rsplit_once('-').is_some_and(|(project, _)| project == turn.project())
            && !turns.iter().any(is_earlier)
        {
            bail!("{} may have its answer; name another directory", folder.display());
        }
    }
    Ok(())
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
