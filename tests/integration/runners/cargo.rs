//! Rust's tests.

use super::{assert_chain, assert_outcomes, bed};
use crate::support::assert_contains;

const PACKAGE: &str = "[package]\nname = 'sign'\nversion = '1.0.0'\nedition = '2021'\n";

fn tests(cases: &[(&str, i32, i32)]) -> String {
    let test = |(name, n, sign): &(&str, i32, i32)| {
        format!("#[test]\nfn {name}() {{ assert_eq!(sign::sign({n}), \"{sign}\"); }}\n")
    };
    cases.iter().map(test).collect()
}

#[test]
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
