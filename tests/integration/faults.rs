//! A full disk and two writers: the store opens, no finished row is lost or computed twice,
//! and the end result is that of an undisturbed run.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use crate::support::{Repo, Workspace, assert_contains, binary, succeed};

/// `salt` only makes each row a job of its own.
const PIPELINE: &str = r#"
[params]
clone = ""
base = ""
head = ""
rows = 40

[stage.diffs]
op = "split_diff"
carry = ["id"]
input = """
SELECT value AS id, value AS salt, {{ clone }} AS clone_path, {{ base }} AS base_sha, {{ head }} AS head_sha
FROM range({{ rows }})
"""

[stage.total]
sql = "SELECT count(*) AS n, sum(length(patch)) AS size FROM diffs WHERE status = 'done'"
"#;

/// A pipeline of quick operator rows.
pub fn quick_rows() -> Workspace {
    let workspace = Workspace::new();
    let repo = Repo::init(workspace.path("clone"));
    let base =
        repo.commit("One", &[("a.py", "a = 1\n"), ("tests/test_a.py", "def test_a(): pass\n")]);
    let head =
        repo.commit("Two", &[("a.py", "a = 2\n"), ("tests/test_a.py", "def test_b(): pass\n")]);
    let values = [("clone", repo.path().to_str().unwrap()), ("base", &base), ("head", &head)];
    let pipeline = values.iter().fold(PIPELINE.to_owned(), |text, (key, value)| {
        text.replace(&format!("{key} = \"\""), &format!("{key} = \"{value}\""))
    });
    workspace.write("pipelines/default.toml", pipeline);
    workspace
}

/// The keys of the finished rows, in the order finished.
fn finished(workspace: &Workspace) -> Vec<String> {
    let log =
        fs::read_to_string(workspace.path("data/store/memo/split_diff.log")).unwrap_or_default();
    log.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| line[..32].to_owned())
        .collect()
}

fn assert_as_if_undisturbed(workspace: &Workspace, rows: usize) {
    let set = format!("--set=params.rows={rows}");
    workspace.ok(["run", &set]);
    workspace.ok(["store", "verify"]);
    workspace.ok(["run", &set, "--store", "undisturbed"]);
    for table in ["diffs", "total"] {
        let bytes = |store: &str| {
            fs::read(workspace.path(&format!("{store}/tables/{table}.parquet"))).unwrap()
        };
        assert!(bytes("data/store") == bytes("undisturbed"), "`{table}` differs");
    }
    assert_eq!(workspace.value("SELECT n FROM total"), rows);
    let keys = finished(workspace);
    assert_eq!(
        (keys.len(), BTreeSet::from_iter(&keys).len()),
        (rows, rows),
        "a row was computed twice"
    );
}

#[test]
#[ignore = "slow"]
fn a_full_disk_is_an_error_that_loses_nothing() {
    let workspace = quick_rows();
    fs::create_dir_all(workspace.path("data")).unwrap();
    fs::create_dir_all(workspace.path("small")).unwrap();
    // Each round frees two more pages, so the disk fills at one write after another.
    let script = r#"
        head -c 1000000 /dev/zero > small/filler 2>/dev/null
        until "$0" run --store small/store; do
            [ $? = 1 ] && [ -s small/filler ] && truncate --size=-8192 small/filler || exit 1
        done
        cp -a small/store data/store"#;
    let mut confined = Command::new("bwrap");
    confined
        .args(["--dev-bind", "/", "/", "--size", "262144", "--tmpfs"])
        .arg(workspace.path("small"));
    confined.args(["sh", "-c", script]).arg(binary()).current_dir(workspace.path(""));
    let errors = succeed(&mut confined).stderr;
    assert_contains(&errors, &["memo/split_diff.log: No space left on device", "hint: "]);
    assert_as_if_undisturbed(&workspace, 40);
}

#[test]
fn of_writers_at_once_each_either_runs_or_is_told_who_does() {
    let workspace = quick_rows();
    let start = |_| workspace.command().arg("run").stderr(Stdio::piped()).spawn().unwrap();
    for run in (0..4).map(start).collect::<Vec<_>>() {
        let output = run.wait_with_output().unwrap();
        if !output.status.success() {
            assert_contains(&String::from_utf8_lossy(&output.stderr), &["the store is held by"]);
        }
    }
    assert_as_if_undisturbed(&workspace, 40);
}
