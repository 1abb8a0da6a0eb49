//! A model's repair of an environment, and the tests' say in it.

use serde_json::json;

use super::server::{Scripted, answer};
use crate::support::assert_contains;
use crate::support::bed::Bed;

/// A chain whose package imports a module that nothing declares.
fn undeclared_import() -> Bed {
    let bed = Bed::new();
    let source = |sign| format!("import idna\ndef sign(n):\n    return {sign}\n");
    let mut tests = "from pkg import sign\n".to_owned();
    bed.commit_package(&[]);
    for (subject, sign, name, claim) in [
        ("Start", "1", "positive", "sign(2) == 1"),
        ("Fix negative numbers (#1)", "-1 if n <= 0 else 1", "negative", "sign(-2) == -1"),
        ("Fix zero, broken by #1 (#2)", "-1 if n < 0 else 1", "zero", "sign(0) == 1"),
    ] {
        tests += &format!("def test_{name}():\n    assert {claim}\n");
        bed.repo.commit(subject, &[("pkg/__init__.py", &source(sign)), ("test_it.py", &tests)]);
    }
    bed
}

#[test]
#[ignore = "slow"]
fn a_proposed_recipe_stands_only_if_it_gives_tests() {
    let server = Scripted::start(|call| {
        let value = match call.model() {
            "right" => "idna",
            "wrong" => "six",
            "slow" if call.prompt().contains("slow proposed add = \"six\"") => "idna",
            "slow" => "six",
            _ => "idna @ https://example.invalid/idna.whl",
        };
        answer(&json!({
            "rationale": "Scripted.",
            "eligibility": "clean",
            "attribution": "A",
            "introducer": 1,
            "changes": [{ "key": "add", "value": value }],
        }))
    });
    let bed = undeclared_import();
    let (repo, setting) = (bed.repo.named("synthetic/repair"), server.setting());
    let verdict = |more: &[&str]| {
        let args = ["run", "--repo", &repo, "--only", "repair__1-2", "--until", "executable"];
        bed.workspace
            .ok([&args, &["--set", "params.repeats=0", "--set", &setting][..], more].concat());
        bed.workspace.value("SELECT coalesce(reason, 'kept') FROM executable")
    };
    let repair =
        |column| bed.workspace.value(&format!("SELECT {column} FROM pr2_repaired_environments"));

    assert_eq!(verdict(&[]), "env_failed_pr2");
    assert!(server.take_calls().is_empty());
    for (model, reason) in [("wrong", "proposal_failed"), ("careless", "proposal_refused")] {
        assert_eq!(verdict(&["--model", model]), "env_failed_pr2");
        assert_eq!(repair("reason"), reason);
    }
    assert_eq!(verdict(&["--model", "slow"]), "kept");
    assert_eq!(bed.workspace.value("SELECT status FROM pr1_repaired_environments_2"), "done");
    assert_eq!(verdict(&["--model", "right"]), "kept");
    assert_contains(repair("recipe").as_str().unwrap(), &["right proposed add = \"idna\""]);
    let calls = server.take_calls();
    let asked = calls.iter().find(|call| call.asks_for("changes")).unwrap();
    assert_contains(asked.prompt(), &["No module named 'idna'", "flit_core.buildapi"]);
}
