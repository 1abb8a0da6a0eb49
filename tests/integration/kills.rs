//! Kills the real funnel, in its waves and its releases. The store opens after each, no finished row
//! is lost or computed twice, no release changes, and the end is that of an undisturbed run.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::funnel::{one_chain, results};
use crate::publish::files;
use crate::support::{Repo, Workspace};

const KILLS: usize = 200;
/// A run takes seconds to get back to where it was killed, and a release takes far less.
const RUN_EVERY: usize = 8;

/// Chains that end at their first tests, and make the run long enough for two waves.
fn land_barren_chains(repo: &Repo) {
    for number in 0..12 {
        let (module, tests) = (format!("stats/m{number}.py"), format!("tests/test_m{number}.py"));
        for (step, subject) in ["Add a limit", "Fix the limit"].into_iter().enumerate() {
            let code = format!("def limit_{number}():\n    return {number} + {step}\n");
            let test = format!("def test_{step}():\n    pass\n");
            let subject = format!("{subject} (#{})", 10 + 2 * number + step);
            repo.commit(&subject, &[(&module, &code), (&tests, &test)]);
        }
    }
}

/// The keys of the finished test runs, in the order finished.
fn finished(workspace: &Workspace) -> Vec<String> {
    let log =
        fs::read_to_string(workspace.path("data/store/memo/run_tests.log")).unwrap_or_default();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| line[..32].to_owned()).collect()
}

/// Kills a command `delay` after it has said so many `lines`. Gives its exit status if it ended first.
fn kill(workspace: &Workspace, args: &[&str], lines: usize, delay: Duration) -> Option<i32> {
    let mut command = workspace.command();
    command.args(args).arg("--verbose").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    said.by_ref().take(lines).for_each(drop);
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() && started.elapsed() < delay {
        std::thread::sleep(Duration::from_micros(200));
    }
    child.kill().unwrap();
    child.wait().unwrap().code()
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills_lose_nothing() {
    let (undisturbed, killed) = (Workspace::new(), Workspace::new());
    let (repo, argument) = one_chain(&undisturbed);
    land_barren_chains(&repo);
    let run = ["run", &argument, "--set=params.repeats=0", "--set=params.locate_causes=false"];
    let said = undisturbed.ok(run.iter().chain(&["--verbose"])).stderr;
    assert!(said.contains("Wave 1 is in snapshot"), "{said}");
    let started = Instant::now();
    undisturbed.ok(["release", "v0"]);
    let (lines, release_time) = (said.lines().count(), started.elapsed());

    let mut random = fastrand::Rng::with_seed(8);
    let (mut kills, mut keys, mut releases) = (0, Vec::new(), Vec::new());
    killed.ok(run.iter().chain(&["--until=candidates"]));
    for turn in 0.. {
        let has_sample = killed.path("data/store/tables/test.parquet").exists();
        let name = format!("v{turn}");
        let code = if turn % RUN_EVERY == 0 || !has_sample {
            // The point moves on through the run's stages, so that every wave has its kills.
            let reach = (lines * (kills + 40) / 160).min(lines);
            let delay = Duration::from_millis(random.u64(..100));
            kill(&killed, &["run"], random.usize(1..=reach), delay)
        } else {
            kill(&killed, &["release", &name], 0, release_time.mul_f64(random.f64() * 1.3))
        };
        assert!(matches!(code, None | Some(0)), "turn {turn} exited with {code:?}");
        kills += usize::from(code.is_none());
        if code.is_some() && releases.is_empty() && turn % RUN_EVERY != 0 && has_sample {
            killed.ok(["export", "first", "--release", &name]);
            releases.push((name, files(&killed.path("first"))));
        }
        let now = finished(&killed);
        assert!(now.starts_with(&keys), "a finished row was lost in turn {turn}");
        keys = now;
        killed.ok(["store", "verify"]);
        if kills == KILLS {
            break;
        }
    }

    killed.ok(["run"]);
    assert_eq!(results(&killed), results(&undisturbed));
    let keys = finished(&killed);
    assert_eq!(BTreeSet::from_iter(&keys), BTreeSet::from_iter(&finished(&undisturbed)));
    assert_eq!(keys.len(), finished(&undisturbed).len(), "a row was computed twice");
    let (name, first) = &releases[0];
    killed.ok(["export", "last", "--release", name]);
    assert!(files(&killed.path("last")) == *first);
    for name in killed.column("SELECT name FROM releases") {
        let query = ["sql", "--format=csv", "SELECT instance_id FROM test", "--release"];
        let rows = killed.ok(query.iter().chain(&[name.as_str().unwrap()])).stdout;
        assert_eq!(rows, "instance_id\nstats__1-2\n");
    }
}
