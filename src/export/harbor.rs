//! Each instance as a Harbor task whose rewards are X, Y and the gap.
//!
//! A task carries its base commit, with no history in which to find PR2, and this program, which
//! installs and grades as it does for `eval`. The task of an instance that has an image is that image.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde_json::json;
use tracing::warn;

use super::images::own_image;
use super::{Selection, subset, templates};
use crate::engine::error::{listed, problem};
use crate::engine::sql::Query;
use crate::engine::table::{Row, from_row, text_of};
use crate::git::extract;
use crate::grade::task::states::Chain;
use crate::languages::environment::Environment;
use crate::model::state::JobLimits;
use crate::sandbox::default_base_image;

/// Tells a task that may be replaced from anything else in the folder.
const MARK: &str = "# Written by `foresight export`, which replaces this folder.";

/// Two states, each with a control run and a second try.
const MOST_RUNS: u64 = 6;

/// Writes the tasks, and says how many.
pub fn write(selection: &Selection, dir: &Path) -> Result<usize> {
    let rows: Vec<Row> =
        selection.session.rows(&Query::new("tasks", "SELECT * FROM instances WHERE gradeable"))?;
    let (rows, unfit): (Vec<Row>, Vec<Row>) =
        rows.into_iter().partition(|row| obstacle(row).is_none());
    let line = |row: &Row| {
        format!("{}: {}", text_of(row, "instance_id"), obstacle(row).unwrap_or_default())
    };
    let left_out = listed(unfit.iter().map(line));
    if rows.is_empty() {
        let hint =
            "`foresight import --check` readies imported rows as a new release; export that one";
        return Err(problem(format!("no instance can be a Harbor task{left_out}"), hint));
    } else if !unfit.is_empty() {
        warn!("{} instance(s) are left out:{left_out}", unfit.len());
    }

    let cannot_write = |error| {
        problem(
            format!("cannot write in {}: {error}", dir.display()),
            "name a place you can write to",
        )
    };
    fs::create_dir_all(dir).map_err(cannot_write)?;
    let is_ours = |task: &Path| {
        fs::read_to_string(task.join("task.toml")).is_ok_and(|text| text.starts_with(MARK))
    };
    let ids: Vec<&str> = rows.iter().map(|row| text_of(row, "instance_id")).collect();
    if let Some(taken) =
        ids.iter().map(|id| dir.join(id)).find(|task| task.exists() && !is_ours(task))
    {
        let message =
            format!("{}: not written by an export, so it is not replaced", taken.display());
        return Err(problem(message, "name a new or empty directory, or move that away"));
    }
    let staging = tempfile::tempdir_in(dir).map_err(cannot_write)?;
    // Every task links to one copy.
    let program = staging.path().join(".foresight");
    if rows.iter().any(|row| own_image(row).is_none()) {
        let own = std::env::current_exe()?;
        fs::hard_link(&own, &program).or_else(|_| fs::copy(&own, &program).map(drop))?;
    }
    rows.par_iter().zip(&ids).try_for_each(|(row, id)| {
        write_task(row, &program, &staging.path().join(id))
            .with_context(|| format!("the task {id}"))
    })?;
    for old in fs::read_dir(dir)?.flatten().map(|entry| entry.path()).filter(|task| is_ours(task)) {
        fs::remove_dir_all(old)?;
    }
    ids.iter().try_for_each(|id| fs::rename(staging.path().join(id), dir.join(id)))?;
    Ok(ids.len())
}

fn obstacle(row: &Row) -> Option<&str> {
    let environment = Environment::parse(text_of(row, "pr1_environment"));
    let has_submodules = environment.is_ok_and(|environment| !environment.submodules.is_empty());
    row["not_ready"]
        .as_str()
        .or(has_submodules.then_some("a task cannot hold the submodule that its tests read"))
}

fn write_task(row: &Row, program: &Path, task: &Path) -> Result<()> {
    let clone = Path::new(text_of(row, "clone_path"));
    from_row::<Chain>(row)?.write(clone, &task.join("tests/states"))?;
    let mut graded = row.clone();
    graded.retain(|column, _| column != "clone_path");
    let mut files = vec![
        ("instruction.md", format!("{}\n", text_of(row, "problem_statement").trim_end())),
        ("solution/gold.patch", text_of(row, "patch").to_owned()),
        ("tests/instance.json", format!("{:#}\n", json!(graded))),
    ];
    if own_image(row).is_none() {
        extract::branches(
            clone,
            &[("main", text_of(row, "base_commit"))],
            &task.join("environment/base"),
        )?;
        let link = task.join("environment/foresight");
        fs::hard_link(program, &link).or_else(|_| fs::copy(program, &link).map(drop))?;
        files.push((
            "environment/instance.json",
            subset(row, &["base_commit", "pr1_environment"]).to_string(),
        ));
    }
    let variables = json!({
        "mark": MARK,
        "instance": row,
        "image": own_image(row),
        "base_image": default_base_image(),
        "grading_seconds": MOST_RUNS * u64::from(JobLimits::of(row).timeout),
    });
    for path in ["environment/Dockerfile", "solution/solve.sh", "task.toml", "tests/test.sh"] {
        files.push((path, templates::render(crate::git::paths::file_name(path), &variables)?));
    }
    for (path, text) in files {
        super::write_file(&task.join(path), text.as_bytes())?;
        if path.ends_with(".sh") {
            fs::set_permissions(task.join(path), fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}
