//! What the statement gives, with no model.

use super::*;
use crate::support::assert_contains;

#[test]
fn the_interface_gives_what_the_tests_need_and_private_names_do_not_count() {
    let project = Project::start("");
    let code = "def _total(values):\n    return sum(values)\n\n\
        def mean(values, *, digits=None):\n    \"\"\"Rounds to `digits` places if they are given.\"\"\"\n    \
        if None in values:\n        raise TypeError('a value is missing')\n    \
        return round(_total(values) / len(values), digits)\n\ndef unused():\n    pass\n";
    let tests = [
        TEST_MEAN,
        &test("total", "assert core._total([1]) == 1"),
        &test(
            "none",
            "with pytest.raises(TypeError, match='is missing'):\n        core.mean([None])",
        ),
    ]
    .concat();
    project.repo.write("CHANGES.md", "# Changes\n\n- Lists can be averaged (#1).\n");
    project.land("Support averages (#1)", code, &tests);
    project.land(
        FIX_MEAN,
        &code.replace("len(values)", "max(len(values), 1)"),
        &(tests + TEST_EMPTY),
    );
    project.run(&[]);
    assert_eq!(
        project.column("1-2", "problem_statement"),
        "Support averages\n\n## Release note\n\n- Lists can be averaged.\n\n\
         ## Documentation\n\nFor `mean`:\n\nRounds to `digits` places if they are given.\n\n\
         ## Interface\n\n- In `lib/core.py`\n  - `def mean(values, *, digits=None)`\n  \
         - `TypeError` is raised, in `mean`\n  - the text `'a value is missing'`, in `mean`"
    );
    assert_eq!(
        project.column("1-2", "removed_tests"),
        json!([removed("FAIL_TO_PASS", "total", "needs_unstated_words")])
    );
    let own = "def mean(values):\n    if None in values:\n        raise TypeError('a value is missing')\n    \
        return sum(values) / len(values) if values else 0\n";
    assert_eq!(project.grade("1-2", own), "100 100 true");
}

/// A chain whose first change has this `message`, and makes `status` give this `value`.
fn status_chain(message: &str, value: &str) -> Project {
    let code = |rule: &str| format!("def status(text):\n{rule}    return 0\n");
    let project = Project::start(&code(""));
    let rule = |condition| format!("    if {condition}:\n        return {value}\n");
    let denied = test("denied", &format!("assert core.status('no') == {value}"));
    project.land(message, &code(&rule("'no' in text")), &denied);
    let held_out = denied + &test("note", "assert core.status('note') == 0");
    project.land("Fix status of a note (#2)", &code(&rule("text == 'no'")), &held_out);
    project.run(&[]);
    project
}

#[test]
#[ignore = "slow"]
fn a_statement_that_says_too_little_is_not_sampled() {
    let chores = "\n\n* Fixing coverage\n\n* Fixing CI errors\n\n* Addressing review comments";
    let thin = status_chain(&format!("fix for missing answer (#1){chores}"), "1");
    assert_eq!(thin.column("1-2", "problem_statement"), "fix for missing answer");
    assert_eq!(thin.fate("1-2"), "statement_too_thin");

    let said = "Let status tell a refusal from consent (#1)";
    assert_eq!(status_chain(said, "403").fate("1-2"), "tests_expect_unstated_value");
    assert_eq!(status_chain(&format!("{said}\n\nIt is 403."), "403").fate("1-2"), "sampled");
}

#[test]
#[ignore = "slow"]
fn a_sentence_that_gives_the_fix_away_is_deleted() {
    let project = Project::start("");
    project.land(
        &format!("{ADD_MEAN} One day EMPTY_MEAN may be wanted. It is exact."),
        MEAN,
        TEST_MEAN,
    );
    let fixed = "EMPTY_MEAN = 0\n\n".to_owned()
        + &MEAN.replace("(values)\n", "(values) if values else EMPTY_MEAN\n");
    project.land(FIX_MEAN, &fixed, &[TEST_MEAN, TEST_EMPTY].concat());
    project.run(&[]);
    assert_eq!(project.fate("1-2"), "sampled");
    assert_contains(
        project.column("1-2", "problem_statement").as_str().unwrap(),
        &["numbers. It is exact."],
    );
}
