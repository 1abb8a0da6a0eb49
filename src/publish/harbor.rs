//! Each instance as a Harbor task whose rewards are X, Y and the gap.
//!
//! A task carries its checkout, so it builds with no access to the repository and has no history in
//! which to find PR2. Its tests are two overlays, cut from the very trees that `eval` grades in.
//! The task of an instance that has an image is that image, and its tests are the image's states.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::images::own_image;
use super::split::Splits;
use super::{listed, templates};
use crate::error::problem;
use crate::image::states::Chain;
use crate::image::{RUN_HELPER, junit};
use crate::layout::Layout;
use crate::sql::Query;
use crate::table::{Row, from_row};
use crate::testbed::tree::{self, Built, TreeSpec};

/// Tells a task that may be replaced from anything else in the folder.
const MARK: &str = "# Written by `foresight export`, which replaces this folder.";

#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    clone_path: PathBuf,
    pr1_base_sha: String,
    pr1_head_sha: String,
    pr2_base_sha: String,
    pr2_head_sha: String,
    overlay_form: Option<String>,
    pr1_environment: String,
    pr1_test_files: Vec<String>,
    anticipation_test_files: Vec<String>,
}

/// What `grade.py` does to the checkout before it runs `files`.
#[derive(Serialize)]
struct Overlay<'a> {
    remove: Vec<&'a str>,
    copy: Vec<&'a str>,
    files: &'a [String],
}

/// A hash of each file's kind and content, by path.
type Listing = BTreeMap<String, blake3::Hash>;

/// Texts by their paths in a task.
type Texts = Vec<(String, String)>;

const SETS: [&str; 3] = ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"];

/// Writes the tasks, and says how many.
pub fn write(splits: &Splits, dir: &Path) -> Result<usize> {
    let rows: Vec<Row> =
        splits.session.rows(&Query::new("tasks", "SELECT * FROM instances WHERE gradeable"))?;
    let (rows, unfit): (Vec<Row>, Vec<Row>) =
        rows.into_iter().partition(|row| obstacle(row).is_none());
    let line = |row: &Row| {
        format!("{}: {}", super::text_of(row, "instance_id"), obstacle(row).unwrap_or_default())
    };
    let left_out = listed(unfit.iter().map(line));
    if rows.is_empty() {
        let hint = "`foresight images` builds images, and `foresight import --check` readies imported rows";
        return Err(problem(format!("no instance can be a Harbor task{left_out}"), hint));
    } else if !unfit.is_empty() {
        eprintln!("warning: {} instance(s) are left out:{left_out}", unfit.len());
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
    let ids: Vec<&str> = rows.iter().map(|row| super::text_of(row, "instance_id")).collect();
    if let Some(taken) =
        ids.iter().map(|id| dir.join(id)).find(|task| task.exists() && !is_ours(task))
    {
        let message =
            format!("{}: not written by an export, so it is not replaced", taken.display());
        return Err(problem(message, "name a new or empty directory, or move that away"));
    }
    let staging = tempfile::tempdir_in(dir).map_err(cannot_write)?;
    rows.par_iter().zip(&ids).try_for_each(|(row, id)| {
        let task = staging.path().join(id);
        let files = match own_image(row) {
            Some(image) => files_with_image(row, image, &task),
            None => files_with_checkout(row, &task),
        };
        files
            .and_then(|files| write_task(row, files, &task))
            .with_context(|| format!("the task {id}"))
    })?;
    for old in fs::read_dir(dir)?.flatten().map(|entry| entry.path()).filter(|task| is_ours(task)) {
        fs::remove_dir_all(old)?;
    }
    ids.iter().try_for_each(|id| fs::rename(staging.path().join(id), dir.join(id)))?;
    Ok(ids.len())
}

fn obstacle(row: &Row) -> Option<&str> {
    let other_runner = (row["runner"] != "pytest" && own_image(row).is_none())
        .then_some("it has no image, and its runner is not pytest");
    row["not_ready"].as_str().or(other_runner)
}

fn write_task(row: &Row, mut files: Texts, task: &Path) -> Result<()> {
    let variables = json!({"mark": MARK, "instance": row});
    files.extend([
        (
            "instruction.md".into(),
            format!("{}\n", super::text_of(row, "problem_statement").trim_end()),
        ),
        ("solution/gold.patch".into(), super::text_of(row, "patch").to_owned()),
        ("solution/solve.sh".into(), templates::render("solve.sh", &variables)?),
        ("task.toml".into(), templates::render("task.toml", &variables)?),
    ]);
    for (path, text) in files {
        super::dataset::write_file(&task.join(&path), text.as_bytes())?;
        if path.ends_with(".sh") {
            fs::set_permissions(task.join(path), fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

/// Also writes the states in `task`.
fn files_with_image(row: &Row, image: &str, task: &Path) -> Result<Texts> {
    let clone = Path::new(super::text_of(row, "clone_path"));
    from_row::<Chain>(row)?.write(clone, &task.join("tests/states"))?;
    let variables = json!({"instance": row, "run_helper": RUN_HELPER});
    let mut files = vec![
        ("environment/Dockerfile".into(), format!("FROM {image}\n")),
        ("tests/test.sh".into(), templates::render("test_in_image.sh", &variables)?),
    ];
    for set in SETS {
        let ids = row[set].as_array().into_iter().flatten().filter_map(|id| id.as_str());
        files.push((format!("tests/{set}"), ids.map(|id| junit::line(id, true)).collect()));
    }
    Ok(files)
}

/// Also writes the checkout and the overlays in `task`.
fn files_with_checkout(row: &Row, task: &Path) -> Result<Texts> {
    let instance: Instance = from_row(row)?;
    let environment = crate::testbed::environment::Environment::parse(&instance.pr1_environment)?;
    let scratch = tempfile::tempdir()?;
    let (base, x, y) =
        (task.join("environment/testbed"), scratch.path().join("x"), scratch.path().join("y"));
    let own_tests = TreeSpec {
        patch: Some(String::new()),
        restore_sha: Some(instance.pr1_head_sha.clone()),
        ..TreeSpec::at(&instance.pr1_base_sha)
    };
    let held_out_tests = TreeSpec {
        overlay_base_sha: Some(instance.pr2_base_sha.clone()),
        overlay_sha: Some(instance.pr2_head_sha.clone()),
        overlay_form: instance.overlay_form.clone(),
        ..own_tests.clone()
    };
    let before = build(&instance, &TreeSpec::at(&instance.pr1_base_sha), &base)?;
    let with_x = build(&instance, &own_tests, &x)?;
    let with_y = build(&instance, &held_out_tests, &y)?;

    // All of the test side is copied for X, so that what an agent did to it is undone.
    let layout = Layout::of(with_x.keys().map(String::as_str));
    let is_protected =
        |path: &str| layout.is_test_side(path) || tree::is_runner_configuration(path);
    let overlays = [
        ("x", &x, overlay(&before, &with_x, &instance.pr1_test_files, is_protected)),
        ("y", &y, overlay(&with_x, &with_y, &instance.anticipation_test_files, |_| false)),
    ];
    let mut plan = Row::new();
    for (name, tree, overlay) in overlays {
        for path in &overlay.copy {
            copy(&tree.join(path), &task.join("tests").join(name).join(path))?;
        }
        plan.insert(name.to_owned(), json!(overlay));
    }
    for set in SETS {
        plan.insert(set.to_owned(), row[set].clone());
    }

    let variables = json!({
        "image": format!("python:{}", environment.interpreter().trim_start_matches("python ")),
        "install_cmd": environment.install_cmd(),
        "build": environment.build,
        "variables": environment.variables,
    });
    let mut files = vec![
        ("tests/plan.json".into(), serde_json::to_string_pretty(&plan)? + "\n"),
        ("tests/grade.py".into(), include_str!("templates/grade.py").to_owned()),
        ("tests/outcomes.py".into(), templates::OUTCOMES.to_owned()),
    ];
    for path in ["environment/Dockerfile", "environment/setup.sh", "tests/test.sh"] {
        files.push((path.into(), templates::render(crate::layout::file_name(path), &variables)?));
    }
    Ok(files)
}

fn build(instance: &Instance, spec: &TreeSpec, dest: &Path) -> Result<Listing> {
    if let Built::Unappliable { detail, .. } = tree::build(&instance.clone_path, spec, dest)? {
        bail!("the tests of {} cannot be put in place: {detail}", instance.instance_id);
    }
    let mut listing = Listing::new();
    for entry in walkdir::WalkDir::new(dest) {
        let entry = entry?;
        let content = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => {
                fs::read_link(entry.path())?.into_os_string().into_encoded_bytes()
            }
            _ => fs::read(entry.path())?,
        };
        let mode = entry.metadata()?.permissions().mode().to_le_bytes();
        let path = entry.path().strip_prefix(dest)?.to_string_lossy().into_owned();
        listing.insert(path, blake3::Hasher::new().update(&mode).update(&content).finalize());
    }
    Ok(listing)
}

fn overlay<'a>(
    from: &'a Listing,
    to: &'a Listing,
    files: &'a [String],
    always: impl Fn(&str) -> bool,
) -> Overlay<'a> {
    let copied = to.iter().filter(|(path, hash)| from.get(*path) != Some(hash) || always(path));
    Overlay {
        remove: from.keys().filter(|path| !to.contains_key(*path)).map(String::as_str).collect(),
        copy: copied.map(|(path, _)| path.as_str()).collect(),
        files,
    }
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::read_link(from) {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}
