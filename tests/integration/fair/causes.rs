//! The tests choose among a fix's suspects.

use super::*;

#[test]
#[ignore = "slow"]
fn bisection_finds_a_cause_whose_lines_the_fix_does_not_touch() {
    let greet = |body: &str| {
        format!("from lib.names import shown\n\ndef greet(name):\n    return {body}\n")
    };
    let project = Project::start(&greet("'hi ' + shown(name)"));
    let names = |body: &str| {
        project.repo.write("lib/names.py", format!("def shown(name):\n    return {body}\n"))
    };
    names("str(name)");
    project.repo.commit("Add names", &[]);

    // The innocent one, which wrote the line that the fix changes.
    let hello = test("hello", "assert core.greet('a') == 'hello a'");
    project.land(
        "Let greet say hello in place of hi (#1)",
        &greet("'hello ' + shown(name)"),
        &hello,
    );
    for day in 0..5 {
        project.repo.commit("Keep notes", &[("NOTES", &day.to_string())]);
    }
    names("name.strip()");
    let padded = hello + &test("padded", "assert core.greet(' a ') == 'hello a'");
    project.land(
        "Let greet ignore spaces around a name (#2)",
        &greet("'hello ' + shown(name)"),
        &padded,
    );
    project.repo.commit("Keep notes", &[("NOTES", "more")]);
    let number = padded + &test("number", "assert core.greet(7) == 'hello 7'");
    project.land(
        "Fix a crash on greeting a number (#3)",
        &greet("'hello ' + shown(str(name))"),
        &number,
    );

    project.run(&[]);
    assert_eq!(
        project.workspace.value("SELECT count(*) FROM candidates WHERE instance_id = 'lib__2-3'"),
        0
    );
    assert_eq!([project.fate("1-3"), project.fate("2-3")], ["passes_at_pr1_head", "sampled"]);
    assert_eq!(project.column("2-3", "mining_category"), "bisection");
    assert!(project.workspace.ok(["show", "lib__2-3"]).stdout.contains("kept by every stage"));

    project.run(&["--only=lib__2-3"]);
    project.workspace.write("review.csv", "instance_id,verdict,value\nlib__1-3,attribution,C3\n");
    project.run(&["--set=params.corrections=review.csv"]);
    assert_eq!(
        [project.fate("2-3"), project.column("2-3", "mining_category")],
        ["sampled", "bisection"]
    );
}

#[test]
#[ignore = "slow"]
fn a_suspect_with_little_weight_is_validated_if_the_tests_point_to_it() {
    let code = |divide: &str, digits: &str| {
        format!(
            "def share(part, whole):\n    ratio = {divide}\n    scaled = ratio * {digits}\n    return scaled\n"
        )
    };
    let project = Project::start(&code("part / (whole or 1)", "1"));
    let signs = test("signs", "assert core.share(1, -1) > 0");
    project.land(
        "Let share ignore the sign of the whole (#1)",
        &code("part / abs(whole)", "1"),
        &signs,
    );
    project.repo.set_time(1_740_000_000);
    let percent = test("percent", "assert core.share(1, 2) > 1");
    project.land(
        "Scale the share of a whole to a percentage (#2)",
        &code("part / abs(whole)", "100"),
        &percent,
    );
    let zero = percent + &test("zero", "assert core.share(0, 0) == 0");
    project.land(
        "Fix the scaled share of a whole of zero (#3)",
        &code("part / abs(whole or 1)", "100.0"),
        &zero,
    );

    project.run(&["--set=params.locate_causes=false", "--until=executable"]);
    assert_eq!(
        project.workspace.value("SELECT reason FROM executable WHERE instance_id = 'lib__1-3'"),
        "unlikely_cause"
    );
    project.run(&["--limit=2", "--unset=params.locate_causes"]);
    assert_eq!([project.fate("1-3"), project.fate("2-3")], ["sampled", "older_bug"]);
}
