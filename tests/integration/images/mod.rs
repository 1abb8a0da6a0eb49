//! `images`, and `--engine`, on Podman and Apptainer.

mod site;

use std::process::Command;

use serde_json::{Value, json};

use self::site::{BASE, Site};
use crate::support::{Repo, Workspace, assert_contains, output, succeed};

/// The demo's regression: its base passes the held-out test, and its gold patch the task's own.
const SLUGS: &str = "tidbits__2-9";

/// Solves [`SLUGS`], but only in an image of ours that has no network.
const PROBE: &str = "--- a/tidbits/slugs.py\n+++ b/tidbits/slugs.py\n@@ -1,3 +1,5 @@\n \
    def slugify(title: str) -> str:\n-    words = title.lower().split()\n\
    +    import os, re, socket; os.stat('/opt/foresight/run_state.sh')\n\
    +    assert [name for _, name in socket.if_nameindex()] == ['lo']\n\
    +    words = re.findall('[a-z0-9]+', title.lower())\n     return \"-\".join(words)\n";

fn text<'a>(row: &'a Value, column: &str) -> &'a str {
    row[column].as_str().unwrap_or_else(|| panic!("no {column} in {row:#}"))
}

fn instance(workspace: &Workspace, id: &str) -> Value {
    workspace.sql(&format!("SELECT * FROM instances WHERE instance_id = '{id}'")).remove(0)
}

fn outcomes(workspace: &Workspace, run: &str, id: &str) -> Vec<Value> {
    let rows = workspace.sql(&format!(
        "SELECT test_set, test_id, outcome FROM result_tests \
         WHERE run = '{run}' AND instance_id = '{id}' ORDER BY 1, 2"
    ));
    assert!(rows.iter().any(|row| row["outcome"] == "passed"), "{run}: {rows:#?}");
    rows
}

/// One test, because each layer that its parts share takes seconds to build.
#[test]
#[ignore = "needs Podman, Apptainer or a registry"]
fn images_are_built_pushed_and_graded_in_as_the_local_sandbox_grades() {
    let (site, built) = (Site::new(), Workspace::with_demo());
    let (_registry, address) = site.registry();
    let build = format!("images out --only {SLUGS} --name {address}/bench --push");
    succeed(&mut site.foresight(&built, &build));
    assert_contains(&succeed(&mut site.foresight(&built, &build)).stderr, &["0 image(s)"]);
    let row = instance(&built, SLUGS);
    let (_, tag) = text(&row, "docker_image").rsplit_once(':').unwrap();
    assert_contains(&built.read(&format!("out/{tag}/Dockerfile")), &["FROM ", "WORKDIR /testbed"]);
    assert_eq!(row["image_tier"], "3");

    tier_3_has_only_the_base_and_tier_2_the_history(&site, &built, &row);
    run_state_gives_the_outcomes_of_validation(&site, &built, &row);
    other_harnesses_grade_through_the_image(&site, &built, SLUGS);
    a_script_project_is_built_and_graded_with_its_packages(&site);

    built.ok(["export", "dataset", "--where", &format!("instance_id = '{SLUGS}'")]);
    succeed(site.podman().args(["rmi", "--all", "--force"]));
    for engine in ["podman", "apptainer"] {
        a_stranger_grades_in_the_pushed_image(&site, &built, engine);
    }
}

#[test]
#[ignore = "needs Podman, Apptainer or a registry"]
fn a_shell_in_a_container_has_job_control() {
    let (site, workspace) = (Site::new(), Workspace::with_demo());
    let shell = format!("shell {SLUGS} --engine podman");
    let printed =
        succeed(&mut site.foresight(&workspace, &format!("{shell} -- git log --format=%s")));
    assert_eq!(printed.stdout, "Base\n");
    crate::eval::assert_has_job_control(&site.foresight(&workspace, &shell));
}

fn tier_3_has_only_the_base_and_tier_2_the_history(site: &Site, built: &Workspace, row: &Value) {
    let git = |image, script| site.shell(text(row, image), built.path("out"), script);
    let objects = "git cat-file --batch-all-objects --batch-check='%(objectname)'";
    let mut held: Vec<String> = git("docker_image", objects).lines().map(String::from).collect();
    let mut list = Command::new("git");
    list.args(["-C", text(row, "clone_path"), "rev-list", "--objects", "--no-object-names"]);
    let of_base = succeed(list.args(["--no-walk", text(row, "base_commit")])).stdout;
    held.retain(|object| !of_base.contains(object));
    assert_eq!(held, [""; 0]);
    let state = git("docker_image", "git rev-parse HEAD; git status --porcelain");
    assert_eq!(state.trim(), text(row, "base_commit"));

    let later_test = row["ANTICIPATION_FAIL_TO_PASS"][0].as_str().unwrap().rsplit(':').next();
    let (pr1, pr2) = (text(row, "pr1_head_sha"), text(row, "pr2_head_sha"));
    let search = format!(
        "grep -rlF -e {} -e {pr1} -e {pr2} /testbed /etc /opt --exclude=foresight || true",
        later_test.unwrap()
    );
    assert_eq!(git("docker_image", &search), "");
    assert_contains(&git("docker_image", text(row, "test_cmd")), &[" passed"]);
    let as_anyone = "python -c 'import os; os.setuid(1234); import pytest; print(os.getuid())'";
    assert_eq!(git("docker_image", as_anyone), "1234\n");

    let history =
        format!("git checkout -q {pr1}; git checkout -q {pr2}; python3 -c 'print(6 * 7)'");
    assert_eq!(git("env_image_pr1", &history), "42\n");
    assert_eq!(row["env_image_pr1"], row["env_image_pr2"]);
}

fn run_state_gives_the_outcomes_of_validation(site: &Site, built: &Workspace, row: &Value) {
    let states = [
        ("pr1_base", "pr1_base_sha", text(row, "pr1_head_sha")),
        ("held_out", "pr1_head_sha", text(row, "pr2_head_sha")),
        ("pr2_head", "pr2_head_sha", "-"),
    ];
    let case = regex::Regex::new(r#"<testcase classname="(.*?)" name="(.*?)">(</)?"#).unwrap();
    for (state, checkout, overlay) in states {
        let files = if state == "pr1_base" { "pr1_test_files" } else { "anticipation_test_files" };
        let files = built.value(&format!(
            "SELECT array_to_string({files}, ' ') FROM instances WHERE instance_id = '{SLUGS}'"
        ));
        let files = files.as_str().unwrap();
        let script = format!(
            "FORESIGHT_STATES=/mnt {} {} {overlay} /tmp/out.xml {files} >&2; cat /tmp/out.xml",
            text(row, "run_helper"),
            text(row, checkout),
        );
        let folder = built.path(&format!("out/states/{SLUGS}"));
        let junit = site.shell(text(row, "docker_image"), folder, &script);
        let seen = case.captures_iter(&junit).map(|found| {
            json!({"test_id": format!("{}::{}", &found[1], &found[2]), "passed": found.get(3).is_some()})
        });
        let validated = built.sql(&format!(
            "SELECT test_id, outcome = 'passed' AS passed FROM test_outcomes \
             WHERE instance_id = '{SLUGS}' AND state = '{state}' AND attempt = 1 ORDER BY 1"
        ));
        assert!(!validated.is_empty(), "{state}");
        assert_eq!(seen.collect::<Vec<_>>(), validated, "{state}: {junit}");
    }
}

/// Runs a Harbor task's scripts, and the row's `eval_script`, before and after the gold patch.
/// The instance is a regression, so doing nothing earns Y.
fn other_harnesses_grade_through_the_image(site: &Site, built: &Workspace, id: &str) {
    let (row, only) = (instance(built, id), format!("instance_id = '{id}'"));
    let (image, task) = (text(&row, "docker_image"), format!("tasks/{id}"));
    built.ok(["export", "tasks", "--format", "harbor", "--where", &only]);
    assert_eq!(built.read(&format!("{task}/environment/Dockerfile")), format!("FROM {image}\n"));
    let script = "grade() { /mnt/tests/test.sh /tmp/reward >&2; cat /tmp/reward; }; \
        grade; git status --porcelain; /mnt/solution/solve.sh; grade";
    let rewards = site.shell(image, built.path(&task), script);
    let rewards: Vec<Value> = rewards.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    let idle =
        json!({"reward": 0, "x": 0.0, "y": 100.0, "gap": -100.0, "resolved": 0, "anticipated": 0});
    let gold =
        json!({"reward": 1, "x": 100.0, "y": 0.0, "gap": 100.0, "resolved": 1, "anticipated": 0});
    assert_eq!(rewards, [idle, gold]);

    built.ok(["export", "rows", "--where", &only]);
    let shard = std::fs::read_dir(built.path("rows/data")).unwrap().next().unwrap().unwrap().path();
    let exported = built.sql(&format!("SELECT image, eval_script FROM '{}'", shard.display()));
    assert_eq!(exported[0]["image"], image);
    built.write(&format!("{task}/eval.sh"), text(&exported[0], "eval_script"));
    let script = "bash /mnt/eval.sh; echo SOLVED; /mnt/solution/solve.sh; bash /mnt/eval.sh";
    let log = site.shell(image, built.path(&task), script);
    let (before, after) = log.split_once("SOLVED").unwrap();
    let fixed = row["FAIL_TO_PASS"][0].as_str().unwrap();
    assert_contains(before, &[&format!("[FAILED] {fixed}\n")]);
    assert_contains(after, &[&format!("[PASSED] {fixed}\n")]);
}

/// Unlike Python's, its packages lie within the tree, and each state has a build step.
fn a_script_project_is_built_and_graded_with_its_packages(site: &Site) {
    let (workspace, id) = (Workspace::new(), "sign__1-2");
    let repo = Repo::init(workspace.path("repo"));
    let manifest = json!({
        "scripts": {"test": "npm run build && node --test", "build": "cp source.js built.js"},
        "dependencies": {"is-number": "7.0.0"},
    });
    let start = [("package.json", &*manifest.to_string()), ("built.js", "stale\n")];
    let steps = [
        ("Start", "false", "positive", 2, 1),
        ("Let sign give minus one for negative numbers (#1)", "n <= 0", "negative", -2, -1),
        ("Fix zero, broken by #1 (#2)", "n < 0", "zero", 0, 1),
    ];
    let mut tests = "const assert = require('assert'), { it } = require('node:test');\n\
        const { sign } = require('./built.js');\n"
        .to_owned();
    for (subject, rule, name, n, sign) in steps {
        let source = format!(
            "exports.sign = (n) => {{\n  if ({rule}) return -1;\n  return +require('is-number')(n);\n}};\n"
        );
        tests += &format!("it('{name}', () => assert.strictEqual(sign({n}), {sign}));\n");
        repo.commit(subject, &[start, [("source.js", &source), ("sign.test.js", &tests)]].concat());
    }
    let named = repo.named("synthetic/sign");
    workspace.ok(["run", "--repo", &named, "--only", id, "--set", "params.repeats=0"]);
    succeed(&mut site.foresight(&workspace, &format!("images out --only {id}")));
    for (run, engine) in [("local", None), ("image", Some("--engine=podman"))] {
        let eval = format!("eval --run {run} --predictions gold --only {id}");
        let mut eval = site.foresight(&workspace, &eval);
        succeed(eval.args(engine).env("FORESIGHT_CACHE", site.path("cache")));
    }
    assert_eq!(outcomes(&workspace, "image", id), outcomes(&workspace, "local", id));
    other_harnesses_grade_through_the_image(site, &workspace, id);
}

/// The stranger has the dataset and the registry, but no base image and no package index.
fn a_stranger_grades_in_the_pushed_image(site: &Site, built: &Workspace, engine: &str) {
    let workspace = Workspace::new();
    workspace.ok(["import".as_ref(), built.path("dataset").as_os_str()]);
    workspace.write("probe", json!({"instance_id": SLUGS, "model_patch": PROBE}).to_string());
    let cache = site.path(&format!("cache-{engine}"));
    for patches in ["gold", "empty", "probe"] {
        let eval = format!("eval --run {patches} --predictions {patches} --engine {engine}");
        let mut eval = site.foresight(&workspace, &eval);
        succeed(eval.env("FORESIGHT_CACHE", &cache).env("FORESIGHT_BASE_IMAGE", "localhost/none"));
    }
    for run in ["gold", "empty"] {
        let local = outcomes(built, &format!("demo-{run}"), SLUGS);
        assert_eq!(outcomes(&workspace, run, SLUGS), local, "{engine}");
    }
    assert_eq!(workspace.value("SELECT anticipated FROM results WHERE run = 'probe'"), true);
}

#[test]
#[ignore = "needs Podman, Apptainer or a registry"]
fn validation_gives_the_same_outcomes_on_each_engine() {
    let site = Site::new();
    let query = format!(
        "SELECT state, test_id, outcome FROM test_outcomes \
         WHERE instance_id = '{SLUGS}' AND attempt = 1 ORDER BY 1, 2"
    );
    let local = Workspace::with_demo().sql(&query);
    assert!(local.iter().any(|row| row["outcome"] == "failed"));
    for (engine, base) in [("podman", BASE.into()), ("apptainer", site.path("base"))] {
        let workspace = Workspace::new();
        let run = format!("run --only {SLUGS} --until test_outcomes --set params.repeats=0");
        let mut run = site.foresight(&workspace, &run);
        run.args(["--engine", engine, "--base-image"]).arg(base);
        succeed(run.env("FORESIGHT_CACHE", site.path("cache")));
        let tried = workspace.sql("SELECT reason, tried FROM pr1_environments");
        assert_eq!(workspace.sql(&query), local, "{engine}: {tried:#?}");
    }
}

#[test]
#[ignore = "needs Podman, Apptainer or a registry"]
fn what_cannot_be_built_or_run_is_refused_with_a_hint() {
    let (site, workspace) = (Site::new(), Workspace::with_demo());
    for (words, complaint) in [
        ("images out --push", "is in no registry"),
        ("images out --name Bench:1", "not the name of a repository"),
        ("images out --engine apptainer", "Apptainer does not build"),
        ("images out --base-image localhost/none", "does not have the image"),
        ("images out --only nothing", "not a gradeable instance"),
        ("run --engine podman --base-image=--privileged", "not the name of an image"),
        ("run --engine apptainer --base-image ./none", "name a directory"),
        ("run-state - - out.xml a.py", "only in a tier 3 image"),
    ] {
        let ended = output(&mut site.foresight(&workspace, words));
        assert!(matches!(ended.code, Some(1 | 2)), "{words}: {}", ended.stderr);
        assert_contains(&ended.stderr, &[complaint, "hint: "]);
    }
    assert_contains(&workspace.fails(["run", "--base-image", "debian"]), &["add --engine"]);
}
