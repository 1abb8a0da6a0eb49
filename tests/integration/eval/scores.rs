//! The score macros, against definitions and a bootstrap written here.

use serde_json::Value;

use crate::support::Workspace;

/// Runs `query`, in which `s` holds the macros, over `results` made from `rows`. Those have run,
/// pr1, instance_id, attempt, x_passed, x_total, y_passed and y_total.
fn ask(rows: &str, query: &str) -> Vec<Value> {
    let workspace = Workspace::new();
    workspace.write(
        "results.sql",
        format!(
            "SELECT *, x - y AS gap, x = 100 AS resolved, x = 100 AND y = 100 AS anticipated, run AS model, \
             'anticipate' AS mode, y AS y_attainable, y AS y_held_out, 0.0 AS y_do_nothing \
             FROM (SELECT *, 100.0 * x_passed / x_total AS x, 100.0 * y_passed / y_total AS y FROM ({rows}) \
             AS t (run, pr1, instance_id, attempt, x_passed, x_total, y_passed, y_total))"
        ),
    );
    workspace.write("asked.sql", format!("{{% import 'queries/macros/scores.sql' as s %}}{query}"));
    workspace
        .write("p.toml", "[stage.results]\nsql = 'results.sql'\n[stage.asked]\nsql = 'asked.sql'");
    workspace.ok(["run", "p.toml"]);
    workspace.sql("SELECT * FROM asked")
}

fn numbers<const N: usize>(row: &Value, names: [&str; N]) -> [f64; N] {
    names.map(|name| row[name].as_f64().unwrap_or_else(|| panic!("no {name} in {row}")))
}

/// One attempt at one instance: tests passed, and tests in all.
#[derive(Clone, Copy)]
struct Attempt {
    x: (f64, f64),
    y: (f64, f64),
    /// Held-out tests that a second run passed.
    y_of_b: f64,
}

impl Attempt {
    fn x(&self) -> f64 {
        100.0 * self.x.0 / self.x.1
    }

    fn y(&self) -> f64 {
        100.0 * self.y.0 / self.y.1
    }
}

/// Tasks of one to four chains, each tried twice, whose results mostly follow from the task.
fn simulate(random: &mut fastrand::Rng) -> Vec<Vec<Attempt>> {
    let task = |_| {
        let (solves, foresees, helped) =
            (random.f64() < 0.6, random.f64() < 0.35, random.f64() < 0.4);
        let mut attempts = Vec::new();
        for _ in 0..random.usize(1..=4) {
            let (x_total, y_total) = (random.u8(1..=6), random.u8(1..=3));
            for _ in 0..2 {
                let mut passes = |total: u8, is_able: bool| {
                    (0..total).filter(|_| random.f64() < if is_able { 0.95 } else { 0.1 }).count()
                        as f64
                };
                let (x, y) = (passes(x_total, solves), passes(y_total, foresees));
                let y_of_b = passes(y_total, foresees || helped);
                attempts.push(Attempt { x: (x, x_total.into()), y: (y, y_total.into()), y_of_b });
            }
        }
        attempts
    };
    (0..120).map(task).collect()
}

fn statistic(metric: &str, attempts: &[Attempt]) -> f64 {
    let sum = |value: &dyn Fn(&Attempt) -> f64| attempts.iter().map(value).sum::<f64>();
    let mean = |value: &dyn Fn(&Attempt) -> f64| sum(value) / attempts.len() as f64;
    let resolved = |attempt: &Attempt| f64::from(attempt.x() == 100.0);
    match metric {
        "x" => mean(&Attempt::x),
        "y" => mean(&Attempt::y),
        "gap" => mean(&|a| a.x() - a.y()),
        "resolved" => 100.0 * mean(&resolved),
        "anticipated" => 100.0 * mean(&|a| resolved(a) * f64::from(a.y() == 100.0)),
        "y_resolved" => sum(&|a| resolved(a) * a.y()) / sum(&resolved),
        "pooled_x" => 100.0 * sum(&|a| a.x.0) / sum(&|a| a.x.1),
        "pooled_y" => 100.0 * sum(&|a| a.y.0) / sum(&|a| a.y.1),
        "pooled_gap" => statistic("pooled_x", attempts) - statistic("pooled_y", attempts),
        "paired_y" => mean(&|a| 100.0 * a.y_of_b / a.y.1 - a.y()),
        "pass_at_2" => {
            let either = attempts.chunks(2).filter(|pair| pair.iter().any(|a| a.x() == 100.0));
            100.0 * either.count() as f64 / (attempts.len() / 2) as f64
        }
        _ => unreachable!(),
    }
}

/// The percentile interval from resampling whole `groups`.
fn bootstrap(metric: &str, groups: &[Vec<Attempt>], random: &mut fastrand::Rng) -> [f64; 2] {
    let mut resample = || {
        Vec::from_iter(groups.iter().flat_map(|_| &groups[random.usize(..groups.len())]).copied())
    };
    let mut values: Vec<f64> = (0..2000).map(|_| statistic(metric, &resample())).collect();
    values.sort_by(f64::total_cmp);
    [values[50], values[1949]]
}

#[test]
fn intervals_agree_with_a_bootstrap_over_tasks() {
    let mut random = fastrand::Rng::with_seed(1);
    let tasks = simulate(&mut random);
    let mut rows = Vec::new();
    for (task, attempts) in tasks.iter().enumerate() {
        for (n, Attempt { x, y, y_of_b }) in attempts.iter().enumerate() {
            for (run, y_passed) in [("a", y.0), ("b", *y_of_b)] {
                let ids = format!("'{run}', '{task}', '{task}-{}', {}", n / 2, n % 2 + 1);
                rows.push(format!("({ids}, {}, {}, {y_passed}, {})", x.0, x.1, y.1));
            }
        }
    }
    let found = ask(
        &format!("VALUES {}", rows.join(", ")),
        "SELECT metric, value, low, high FROM ({{ s.scores('results', ['run']) }})
         WHERE run = 'a' AND metric NOT IN ('y_attainable', 'do_nothing_y', 'oracle_y') AND metric NOT LIKE '%recall'
         UNION ALL SELECT 'paired_y', difference, low, high FROM ({{ s.paired('results', 'a', 'b') }}) WHERE metric = 'y'
         UNION ALL SELECT 'pass_at_2', value, low, high FROM ({{ s.pass_at_k('results', ['run']) }})
         WHERE run = 'a' AND metric = 'resolved' AND k = 2",
    );
    assert_eq!(found.len(), 11);
    for row in &found {
        let metric = row["metric"].as_str().unwrap();
        let [value, low, high] = numbers(row, ["value", "low", "high"]);
        let [their_low, their_high] = bootstrap(metric, &tasks, &mut random);
        let error = (low - their_low).abs().max((high - their_high).abs());
        println!("{metric}: [{low:.1}, {high:.1}], bootstrap [{their_low:.1}, {their_high:.1}]");
        assert!((value - statistic(metric, &tasks.concat())).abs() < 1e-6, "{row}");
        assert!(
            error < 0.1 * (their_high - their_low),
            "{row}: bootstrap {their_low}, {their_high}"
        );
    }
    // These data tell the two apart: resampling chains as if they were independent is far too sure.
    let chains: Vec<Vec<Attempt>> = tasks.concat().chunks(2).map(<[_]>::to_vec).collect();
    let ([low, high], y) =
        (bootstrap("y", &chains, &mut random), found.iter().find(|row| row["metric"] == "y"));
    let [our_low, our_high] = numbers(y.unwrap(), ["low", "high"]);
    assert!(our_high - our_low > 1.3 * (high - low));
}

#[test]
fn few_tasks_and_extreme_scores_give_wilsons_interval() {
    let found = ask(
        "SELECT run, task, concat(task, '-', chain), attempt, 2, 3, CAST(task <= passes AS INT), 1
         FROM (VALUES ('none', 10, 0, 1), ('all', 10, 10, 1), ('some', 10, 3, 1), ('one', 1, 1, 1), ('repeated', 10, 3, 3))
              AS runs (run, tasks, passes, repeats),
              generate_series(1, 10) AS t (task), generate_series(1, 3) AS c (chain), generate_series(1, 3) AS a (attempt)
         WHERE task <= tasks AND chain <= repeats AND attempt <= repeats
         UNION ALL SELECT 'some', 11, 'a fault', 1, NULL AS a, NULL AS b, NULL AS c, NULL AS d",
        "SELECT concat_ws(' ', run, {{ s.shown() }}, tasks, faults) AS line
         FROM ({{ s.scores('results', ['run'], ['y']) }}) ORDER BY run",
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(|row| &row["line"])),
        [
            "all 100.0 [72.2, 100.0] 10 0",
            "none 0.0 [0.0, 27.8] 10 0",
            "one 100.0 [20.7, 100.0] 1 0",
            "repeated 30.0 [10.8, 60.3] 10 0",
            "some 30.0 [10.8, 60.3] 10 1",
        ]
    );
}

#[test]
fn intervals_of_twelve_uneven_tasks_cover_the_truth() {
    // A task passes all its tests with chance 1/8, and else each chain half of them with chance 1/4.
    let truth = 100.0 / 8.0 + 7.0 / 8.0 * 50.0 / 4.0;
    let found = ask(
        "SELECT run, task, concat(task, '-', chain), 1, 3, 4,
                CASE WHEN stable_hash(concat(run, ' ', task)) < '2' THEN 2
                     WHEN stable_hash(concat(run, ' ', task, ' ', chain)) < '4' THEN 1 ELSE 0 END, 2
         FROM generate_series(1, 1000) AS r (run), generate_series(1, 12) AS t (task), generate_series(0, 2) AS c (chain)
         WHERE chain <= task % 3",
        &format!(
            "SELECT avg(CAST(low <= {truth} AND {truth} <= high AS INT)) AS covered \
             FROM ({{{{ s.scores('results', ['run'], ['y']) }}}})"
        ),
    );
    let [covered] = numbers(&found[0], ["covered"]);
    println!("coverage {covered}");
    assert!((0.93..0.99).contains(&covered), "{covered}");
}

#[test]
fn pass_at_k_is_the_chance_of_a_success_among_k_draws() {
    let found = ask(
        "SELECT 'r', 'p', 'i', attempt, CAST(attempt <= 2 AS INT), 1, 0, 2 FROM generate_series(1, 5) AS a (attempt)
         UNION ALL SELECT 'r', 'p', 'i', 6, NULL AS a, NULL AS b, NULL AS c, NULL AS d",
        "SELECT value FROM ({{ s.pass_at_k('results', []) }}) WHERE metric = 'resolved' ORDER BY k",
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(|row| &row["value"])),
        [40.0, 70.0, 90.0, 100.0, 100.0, 100.0]
    );
}
