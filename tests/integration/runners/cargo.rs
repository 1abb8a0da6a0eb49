//! Rust's tests.

use serde_json::json;

use super::{assert_chain, assert_outcomes, bed, run_test_cmd};
use crate::support::assert_contains;

const PACKAGE: &str = "[package]\nname = 'sign'\nversion = '1.0.0'\nedition = '2021'\n";

fn tests(cases: &[(&str, i32, i32)]) -> String {
    let test = |(name, n, sign): &(&str, i32, i32)| {
        format!("#[test]\nfn {name}() {{ assert_eq!(sign::sign({n}), \"{sign}\"); }}\n")
    };
    cases.iter().map(test).collect()
}

#[test]
#[ignore = "slow"]
fn cargo_validates_a_chain_with_the_crates_of_its_day() {
    let cases = [("positive", 2, 1), ("negative", -2, -1), ("zero", 0, 1)];
    let bed = bed("cargo");
    bed.repo.write("Cargo.toml", format!("{PACKAGE}[dependencies]\nitoa = '1'\n"));
    let source = |negative| {
        format!(
            "pub fn sign(n: i32) -> String {{\n    let sign = if {negative} {{ -1 }} else {{ 1 }};\n    \
             itoa::Buffer::new().format(sign).into()\n}}\n"
        )
    };
    let versions = [("false", 1), ("n <= 0", 2), ("n < 0", 3)]
        .map(|(negative, count)| (source(negative), tests(&cases[..count])));
    let commits = versions
        .each_ref()
        .map(|(source, tests)| [("src/lib.rs", &**source), ("tests/sign.rs", &**tests)]);
    let ids = cases.map(|(name, ..)| format!("tests/sign.rs::{name}"));
    assert_chain(&bed, commits.each_ref().map(|c| &c[..]), ids.each_ref().map(String::as_str));
    let lock = bed.workspace.value("SELECT lock FROM pr1_environments");
    assert_contains(lock.as_str().unwrap(), &["name = \"itoa\"\nversion = \"1.0.10\""]);
}

const TROUBLE: &str = r#"
#[test] fn exits() { std::process::exit(0) }
#[test] fn hangs() { loop { std::thread::park() } }
#[test] fn has_settings() { assert_eq!(env!("FROM_SETTINGS"), "yes") }
#[test] fn lies() { println!("{}", r"test lies ... ok"); panic!("the reason") }
#[test] #[should_panic] fn must_panic() { panic!() }
#[test] fn reads() { std::fs::read("tests/it/main.rs").unwrap(); }
#[test] #[ignore] fn skips() {}
"#;

#[test]
fn cargo_keeps_outcomes_apart_in_a_workspace_whose_manifests_no_patch_can_change() {
    let bed = bed("cargo");
    let files = [
        ("Cargo.toml", "[workspace]\nmembers = ['sign']\nresolver = '2'\n"),
        (".cargo/config.toml", "[env]\nFROM_SETTINGS = 'yes'\n"),
        ("sign/Cargo.toml", PACKAGE),
        ("sign/src/lib.rs", "#![deny(warnings)]\nfn unused() {}\n"),
        ("sign/tests/a.rs", "#[test] fn fails() { panic!() }\n"),
        ("sign/tests/later.rs", "use sign::later;\n"),
        ("sign/tests/it/main.rs", "mod other;\nmod trouble;\n"),
        ("sign/tests/it/other.rs", "#[test] fn is_not_chosen() {}\n"),
        ("sign/tests/it/trouble.rs", TROUBLE),
    ];
    let sha = bed.repo.commit("Start", &files);
    let swap = "--- a/sign/Cargo.toml\n+++ b/sign/Cargo.toml\n@@ -4 +4,4 @@\n edition = '2021'\n\
                +[[test]]\n+name = 'a'\n+path = 'src/lib.rs'\n";
    let chosen = ["sign/tests/a.rs", "sign/tests/it/trouble.rs", "sign/tests/later.rs"];
    let runs = bed.run(&[(&sha, &chosen, Some(swap))], "", "test_timeout = 5");
    let expected = [
        ("fails", "failed"),
        ("trouble::exits", "died"),
        ("trouble::hangs", "timed_out"),
        ("trouble::has_settings", "passed"),
        ("trouble::lies", "failed"),
        ("trouble::must_panic", "passed"),
        ("trouble::reads", "passed"),
        ("trouble::skips", "skipped"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &chosen[2..]);
    assert_contains(&runs[0].to_string(), &["the reason", "unresolved import"]);
}

/// Of PR2's tests one needs the fix's helper, and one what only the human's code imports.
#[test]
#[ignore = "slow"]
fn cargo_mines_and_grades_inline_tests_of_a_crate_in_a_subfolder() {
    let file = |code: &str, tests: &[&str]| {
        let test = |body: &&str| format!("\n    #[test]\n    fn {body}\n");
        let tests: String = tests.iter().map(test).collect();
        format!("{code}\n#[cfg(test)]\nmod tests {{\n    use super::*;\n{tests}}}\n")
    };
    let sign = |negative: &str| {
        format!("pub fn sign(number: i32) -> i32 {{\n    if {negative} {{ -1 }} else {{ 1 }}\n}}\n")
    };
    let tests = [
        "positive() { assert_eq!(sign(2), 1) }",
        "negative() { assert_eq!(sign(-2), -1) }",
        "zero() { assert_eq!(sign(0).cmp(&1), Ordering::Equal) }",
        "helper() { assert!(is_below(-1)) }",
    ];
    let helper = "\nfn is_below(number: i32) -> bool {\n    number.cmp(&0) == Ordering::Less\n}\n";
    let fixed = format!("use std::cmp::Ordering;\n\n{}{helper}", sign("is_below(number)"));
    let bed = bed("cargo");
    bed.repo.write("libs/sign/Cargo.toml", PACKAGE);
    bed.repo.write("libs/sign/src/lib.rs", "pub mod signs;\n#[test]\nfn is_not_chosen() {}\n");
    for (subject, text) in [
        ("Start", file(&sign("false"), &tests[..1])),
        ("Give a negative number the sign minus one (#1)", file(&sign("number <= 0"), &tests[..2])),
        ("Fix the sign of zero (#2)", file(&fixed, &tests)),
    ] {
        bed.repo.commit(subject, &[("libs/sign/src/signs.rs", &text)]);
    }
    let repo = bed.repo.named("synthetic/sign");
    bed.workspace.ok([
        "run",
        "--repo",
        &repo,
        "--set=params.repeats=0",
        "--set=params.locate_causes=false",
    ]);
    let id = |name: &str| [format!("libs/sign/src/lib.rs::signs::tests::{name}")];
    let found = bed.workspace.sql(
        "SELECT PASS_TO_PASS, FAIL_TO_PASS, ANTICIPATION_FAIL_TO_PASS, \
         strpos(patch, 'assert') + strpos(test_patch, 'number') + strpos(problem_statement, 'fn negative') AS strays \
         FROM instances WHERE instance_id = 'sign__1-2'",
    );
    let expected = json!({
        "PASS_TO_PASS": id("positive"),
        "FAIL_TO_PASS": id("negative"),
        "ANTICIPATION_FAIL_TO_PASS": id("zero"),
        "strays": 0,
    });
    assert_eq!(found, [expected], "{}", bed.workspace.ok(["show", "sign__1-2"]).stdout);
    let counts = "SELECT n_source_files, n_test_files, lines_added FROM changes WHERE pr = 1";
    let expected = json!({ "n_source_files": 1, "n_test_files": 1, "lines_added": 1 });
    assert_eq!(bed.workspace.sql(counts), [expected]);
    bed.workspace.assert_graders_agree("sign__1-2");
    let instance = &bed.workspace.sql("SELECT test_cmd FROM instances")[0];
    assert_contains(&run_test_cmd(&bed, instance), &["signs::tests::zero ... ok"]);
}

#[test]
#[ignore = "slow"]
fn cargo_restores_inline_tests_and_sets_aside_those_that_do_not_compile() {
    let bed = bed("cargo");
    let lib = "pub fn one() -> i32 { 2 }\nfn gone() {}\n#[cfg(test)]\nmod checks;\n\
               #[test]\nfn is_one() { assert_eq!(one(), 1) }\n";
    let checks = "use crate::{gone, one};\n#[test]\nfn calls() { gone() }\n\
                  #[test]\nfn stays() { one(); }\n#[test]\nfn types() { assert_eq!(one(), \"\") }\n";
    let files = [("Cargo.toml", PACKAGE), ("src/lib.rs", lib), ("src/checks.rs", checks)];
    let sha = bed.repo.commit("Start", &files);
    let patch = "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -1,6 +1,3 @@\n pub fn one() -> i32 { 2 }\n-fn gone() {}\n\
                 -#[cfg(test)]\n-mod checks;\n #[test]\n-fn is_one() { assert_eq!(one(), 1) }\n+fn is_one() {}\n\
                 --- a/src/checks.rs\n+++ b/src/checks.rs\n@@ -2,3 +2,3 @@\n #[test]\n-fn calls() { gone() }\n+fn calls() {}\n #[test]\n";
    let runs = bed.run(&[(&sha, &["src/checks.rs", "src/lib.rs"], Some(patch))], "", "");
    let expected = [("checks::stays", "passed"), ("is_one", "failed")];
    assert_outcomes(&bed, &runs[0], &expected, &["src/checks.rs"]);
}

#[test]
#[ignore = "slow"]
fn cargo_passes_a_solution_that_moves_a_module_or_needs_test_items_of_its_own() {
    let bed = bed("cargo");
    let tests = "#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn is_one() { assert_eq!(one(), 1) }\n}\n";
    let old = format!("pub fn one() -> i32 {{ 2 }}\n{tests}");
    let files = [("Cargo.toml", PACKAGE), ("src/lib.rs", "pub mod x;\n"), ("src/x.rs", &old)];
    let sha = bed.repo.commit("Start", &files);
    let solution = |gone: &[&str], files: &[(&str, &str)]| {
        gone.iter().for_each(|path| drop(bed.repo.git(&["rm", "--quiet", path])));
        let patch = bed.repo.git(&["diff", &sha, &bed.repo.commit("Solve", files)]) + "\n";
        bed.repo.git(&["reset", "--quiet", "--hard", &sha]);
        patch
    };
    let moved = [
        ("src/x/mod.rs", "pub fn one() -> i32 { include!(\"one.in\") }\n"),
        ("src/x/one.in", "1\n"),
    ];
    let twins = "#[cfg(test)]\nuse crate::fake::now;\n#[cfg(not(test))]\nfn now() -> i32 { 1 }\n\
                 pub fn one() -> i32 { now() }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn own() {}\n}\n";
    let lib = "pub mod x;\n#[cfg(test)]\nmod fake {\n    pub fn now() -> i32 { 1 }\n}\n";
    let patches = [
        solution(&["src/x.rs"], &moved),
        solution(&[], &[("src/x.rs", twins), ("src/lib.rs", lib)]),
    ];
    let states = patches.each_ref().map(|patch| (&*sha, &["src/x.rs"][..], Some(&**patch)));
    let runs = bed.run(&states, "", "");
    assert_eq!(runs.len(), 2);
    for run in &runs {
        assert_outcomes(&bed, run, &[("x::tests::is_one", "passed")], &[]);
    }
}
