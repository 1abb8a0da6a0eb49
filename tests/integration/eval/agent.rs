//! What an agent is given, what it is kept from, and what is taken from it.

use std::process::Command;
use std::thread;

use serde_json::json;

use super::{BASE, RIGHT, SLUGS, computed, new_file, prediction, scored};
use crate::support::{Repo, Workspace, assert_contains, succeed};

fn solve() -> String {
    format!("sed -i \"s/{BASE}/{RIGHT}/\" tidbits/slugs.py")
}

/// Runs `script` from a file, as run `r`.
fn eval(workspace: &Workspace, instance_id: &str, script: &str) -> Command {
    workspace.write("agent.sh", script);
    let mut command = workspace.command();
    command.args(["eval", "--run", "r", "--only", instance_id, "--agent", "sh agent.sh"]);
    command
}

/// A file that was kept of the first attempt of run `r`.
fn kept(workspace: &Workspace, path: &str) -> String {
    let log = workspace.value("SELECT agent_log FROM results WHERE run = 'r' AND attempt = 1");
    let path = workspace.path(&format!("data/store/{}/{path}", log.as_str().unwrap()));
    String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned()
}

fn patch(workspace: &Workspace) -> String {
    workspace
        .value("SELECT patch FROM predictions WHERE run = 'r' AND attempt = 1")
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn an_untidy_agent_still_has_its_patch_and_keeps_no_secret() {
    let workspace = Workspace::with_demo();
    let script = format!(
        r#"{}
        python -m pytest -q tests/test_slugs.py
        printf '\377\000' > logo.bin; printf 'caf\351' > latin.txt; rm README.md; mkfifo pipe
        echo "$MODEL_KEY" | tee leaked.txt "$FORESIGHT_OUTPUT/notes.txt"; echo "other: [$OTHER_KEY]"
        touch "$MODEL_KEY.txt" "$FORESIGHT_OUTPUT/$MODEL_KEY.txt"
        echo '{{"cost_usd": 0.5}}' > "$FORESIGHT_OUTPUT/usage.json"
        git add -A . && git commit -qm solved && echo committed
        echo '*' > .gitignore; echo 'x = 1' > tidbits/late.py
        git config core.fsmonitor 'touch {1}'; git config diff.external 'touch {1}'
        printf '\377\n'; exit 1"#,
        solve(),
        workspace.path("ran-outside").display()
    );
    let mut command = eval(&workspace, SLUGS, &script);
    succeed(
        command
            .args(["--secret", "MODEL_KEY"])
            .env("MODEL_KEY", "made-up-key")
            .env("OTHER_KEY", "unnamed"),
    );
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);
    let reported = workspace.sql("SELECT exit_code, cost_usd FROM results WHERE run = 'r'");
    assert_eq!(reported, [json!({"exit_code": 1, "cost_usd": 0.5})]);
    assert_contains(
        &kept(&workspace, "turn-1/output.log"),
        &["1 passed", "[MODEL_KEY]", "other: []", "committed"],
    );
    assert_eq!(kept(&workspace, "turn-1/files/notes.txt"), "[MODEL_KEY]\n");
    assert_eq!(kept(&workspace, "turn-1/files/[MODEL_KEY].txt"), "");
    let patch = patch(&workspace);
    assert!(!patch.contains("made-up-key"));
    let files: Vec<&str> = patch
        .lines()
        .filter_map(|line| line.strip_prefix("diff --git a/")?.split(' ').next())
        .collect();
    let changed = [
        ".gitignore",
        "README.md",
        "[MODEL_KEY].txt",
        "latin.txt",
        "leaked.txt",
        "logo.bin",
        "tidbits/late.py",
        "tidbits/slugs.py",
    ];
    assert_eq!(files, changed);
    assert_contains(&patch, &["+[MODEL_KEY]"]);
    assert!(!workspace.path("ran-outside").exists());

    succeed(&mut command);
    assert_eq!(computed(&workspace, "eval_agents"), 0);
}

#[test]
#[ignore = "slow"]
fn prompts_turns_and_attempts_are_settings_of_a_run() {
    let workspace = Workspace::with_demo();
    let script = format!(
        r#"[ "$FORESIGHT_STATEMENT" = "$(cat "$FORESIGHT_STATEMENT_FILE")" ] || exit 3
        echo "$FORESIGHT_STATEMENT"; echo '{{"total_cost_usd": 1}}'
        case $FORESIGHT_ATTEMPT$FORESIGHT_TURN in 11) touch first;; 12) rm first && {0};; 31) {0}; sleep 600;; esac"#,
        solve()
    );
    let options = ["--prompt", "edge-cases", "--self-review", "--attempts", "3", "--timeout", "5"];
    let output = succeed(eval(&workspace, SLUGS, &script).args(options));
    assert_eq!(scored(&workspace, "r"), ["graded 100 100", "empty 0 100", "timed_out 0 0"]);
    assert_contains(&kept(&workspace, "turn-1/output.log"), &["Hello, World!", "edge cases"]);
    assert_contains(&kept(&workspace, "turn-2/output.log"), &["Hello, World!", "Review it"]);
    assert_eq!(workspace.value("SELECT sum(cost_usd) FROM results"), 5.0);
    assert_contains(&output.stdout, &["resolved@3"]);

    let direct = "echo \"$FORESIGHT_STATEMENT\"; sed -i 's/a-z/a-z0-9/' tidbits/slugs.py";
    succeed(eval(&workspace, SLUGS, direct).args(["--mode", "direct"]));
    assert_eq!(scored(&workspace, "r"), ["graded 100"]);
    assert_contains(&kept(&workspace, "turn-1/output.log"), &["Top 10 Tips"]);

    let said = workspace.fails(["eval", "--run", "r", "--only", SLUGS, "--agent", "no-such-agent"]);
    assert_eq!(scored(&workspace, "r"), ["harness_fault"]);
    assert_contains(&said, &["could not be started", "no instance has a score"]);
}

#[test]
fn only_named_endpoints_can_be_reached() {
    let [named, other] = ["named", "other"].map(|answer| {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let port = server.server_addr().to_ip().unwrap().port();
        thread::spawn(move || {
            server
                .incoming_requests()
                .for_each(|r| drop(r.respond(tiny_http::Response::from_string(answer))));
        });
        port
    });
    let script = format!(
        r#"python - <<'END'
import http.client, os
proxy = os.environ["HTTPS_PROXY"].removeprefix("http://")
for port in ({named}, {other}):
    for way in ("direct", "proxy", "tunnel"):
        connection = http.client.HTTPConnection(f"127.0.0.1:{{port}}" if way == "direct" else proxy)
        if way == "tunnel":
            connection.set_tunnel("127.0.0.1", port)
        try:
            connection.request("GET", f"http://127.0.0.1:{{port}}/" if way == "proxy" else "/")
            response = connection.getresponse()
            print(way, response.read().decode() or response.status)
        except OSError:
            print(way, "refused")
END"#
    );
    let workspace = Workspace::with_demo();
    let output = succeed(
        eval(&workspace, SLUGS, &script)
            .args(["--endpoint", &format!("http://127.0.0.1:{named}/v1")]),
    );
    let reached =
        "direct named\nproxy named\ntunnel named\ndirect refused\nproxy 403\ntunnel refused\n";
    assert_eq!(kept(&workspace, "turn-1/output.log"), reached);
    assert_contains(&output.stderr, &[&format!("asked for 127.0.0.1:{other}")]);
}

const LATER: &str = "test_later_knowledge";

/// A repository whose future can be found in every way that git has, and a store with its one chain.
fn repository_with_a_future(workspace: &Workspace) -> Repo {
    let repo = Repo::init(workspace.path("sums"));
    let project = "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n\
        [project]\nname = 'sums'\nversion = '1'\ndescription = ''\n";
    let own = "import sums\ndef test_zero(): assert sums.ZERO == 0\n";
    let source = "src/sums/__init__.py";
    repo.commit(
        "Start",
        &[("pyproject.toml", project), (source, "ZERO = 0\n"), ("tests/test_own.py", own)],
    );
    let own = format!("{own}def test_mean(): assert sums.mean([1, 3]) == 2\n");
    let mean = "ZERO = 0\ndef mean(xs):\n    return sum(xs) / len(xs)\n";
    repo.commit("Add mean (#1)", &[(source, mean), ("tests/test_own.py", &own)]);
    let later = format!("import sums\ndef {LATER}(): assert sums.mean([]) == 0\n");
    let fixed = mean.replace("len(xs)", &format!("(len(xs) or 1)  # {LATER}"));
    repo.commit("Fix mean of nothing (#2)", &[(source, &fixed), ("tests/test_later.py", &later)]);
    for name in ["refs/heads/other", "refs/tags/v2", "refs/pull/2/head"] {
        repo.git(&["update-ref", "--create-reflog", name, "HEAD"]);
    }
    repo.git(&["commit-tree", "-m", LATER, "HEAD^{tree}"]);
    workspace.ok(["run", "--repo", &repo.named("test/sums"), "--only", "sums__1-2"]);
    repo
}

#[test]
#[ignore = "slow"]
fn the_future_is_out_of_reach() {
    let workspace = Workspace::new();
    let repo = repository_with_a_future(&workspace);
    workspace.write("visible.txt", "a mounted file\n");
    let script = format!(
        r#"cat {top}/visible.txt
        git log --all --reflog --format=%s; git for-each-ref --format='%(refname)'; git status --short
        git fsck --unreachable --no-reflogs; git cat-file --batch-all-objects --batch | grep -ac 'def mean'
        find {top}/data/store {clone} ! -type d
        grep -rls 'test_later[_]knowledge' /testbed /opt /tmp {top}
        python -c 'import sums; print(sums.__file__)'"#,
        top = workspace.path("").display(),
        clone = repo.path().display(),
    );
    // Even a mount of the folder that holds the store and the clone does not show them.
    succeed(eval(&workspace, "sums__1-2", &script).args(["--mount", "."]));
    let seen =
        "a mounted file\nBase\nrefs/heads/main\nrefs/tags/base\n0\n/testbed/src/sums/__init__.py\n";
    assert_eq!(kept(&workspace, "turn-1/output.log"), seen);
    assert_eq!(scored(&workspace, "r"), ["empty 0 0"]);

    // A copy that the user mounts cannot be hidden, so it is reported.
    workspace.write("tools/lib/python3.12/site-packages/sums/__init__.py", "");
    let output = succeed(eval(&workspace, "sums__1-2", "true").args(["--mount", "tools"]));
    assert_contains(&output.stderr, &["could read another version", "site-packages/sums"]);

    let planted = new_file("tests/test_later.py", &format!("def {LATER}(): pass"));
    workspace.write("p.json", prediction("sums__1-2", &planted).to_string());
    workspace.ok(["eval", "--run", "planted", "--predictions", "p.json"]);
    assert_eq!(scored(&workspace, "planted"), ["graded 0 0"]);

    // Without `core.bare`, git takes the folder of the agent's script for this clone's work tree.
    repo.git(&["clone", "--quiet", "--bare", ".", "../bare"]);
    repo.git(&["config", "--file=../bare/config", "--unset", "core.bare"]);
    succeed(eval(&workspace, "sums__1-2", "echo ran").arg("--repo=test/sums=bare"));
    assert_eq!(kept(&workspace, "turn-1/output.log"), "ran\n");
}

#[test]
fn chains_that_share_a_task_share_its_cost() {
    let workspace = Workspace::with_demo();
    // After real work, the status of a command that was not found is the agent's own.
    let script = r#"echo '{"cost_usd": 1}'; exit 127"#;
    succeed(eval(&workspace, "tidbits__1-8", script).args(["--only", "tidbits__1-11"]));
    assert_eq!(computed(&workspace, "eval_agents"), 1);
    assert_eq!(scored(&workspace, "r"), ["empty 0 0"; 2]);
    assert_eq!(workspace.value("SELECT sum(cost_usd) FROM results"), 1.0);
}

#[test]
#[ignore = "slow"]
fn a_failed_turn_has_no_score_unless_it_worked_and_can_be_run_again_alone() {
    let workspace = Workspace::with_demo();
    let script = format!(
        "case $(cat {}) in before) ;; after) touch edit;; *) {}; exit;; esac; echo rate limit; exit 1",
        workspace.path("limit/state").display(),
        solve()
    );
    let turn = |state: &str, flags: &[&str]| {
        workspace.write("limit/state", state);
        let mut command = eval(&workspace, SLUGS, &script);
        let output = crate::support::output(command.arg("--mount=limit").args(flags));
        (output.code, scored(&workspace, "r").concat(), output.stderr)
    };
    let (code, score, said) = turn("before", &[]);
    assert_eq!((code, &*score), (Some(1), "harness_fault"));
    assert_contains(&said, &["before it did any work", "rate limit"]);
    assert_eq!(turn("after", &["--retry-failed"]).1, "graded 0 100");
    assert_eq!(turn("over", &[]).1, "graded 0 100");
    assert_eq!(turn("over", &["--retry-failed"]).1, "graded 100 100");
}

#[test]
fn a_turn_that_fills_the_disk_has_no_score() {
    let workspace = Workspace::with_demo();
    workspace.write("agent.sh", "cat /dev/zero > large; true");
    let mut confined = workspace.program("bwrap");
    confined.args(["--dev-bind", "/", "/", "--size", "16777216", "--tmpfs"]);
    confined.arg(crate::support::shared_dir("cache/scratch")).arg(crate::support::binary());
    confined.args(["eval", "--run=r", "--only", SLUGS, "--agent=sh agent.sh"]);
    assert_contains(&crate::support::output(&mut confined).stderr, &["filled during the turn"]);
    assert_eq!(scored(&workspace, "r"), ["harness_fault"]);
}
