//! Jest, Mocha, `node:test` and Vitest, with npm, pnpm and Yarn.

use serde_json::{Value, json};

use super::{Files, assert_chain, assert_outcomes, bed};
use crate::support::bed::Bed;

pub const ASSERT: &str = "const assert = require('assert');\n";
pub const NODE_TEST: &str = "const { describe, it } = require('node:test');\n";
const VITEST: &str = "import { describe, it } from 'vitest';\n";

pub fn manifest(test: &str, dependencies: Value) -> String {
    json!({ "name": "root", "scripts": { "test": test }, "devDependencies": dependencies })
        .to_string()
}

/// A chain in the file `source`, whose tests begin with `header`.
#[track_caller]
pub fn assert_script_chain(bed: &Bed, start: Files, source: &str, tests: &str, header: &str) {
    let code = |rule: &str| format!("exports.sign = (n) => {{\n  {rule}\n  return 1;\n}};\n");
    let cases =
        [("positive", 2, 1), ("negative", -2, -1), ("zero", 0, 1)].map(|(name, n, sign)| {
            format!("  it('{name}', () => assert.strictEqual(sign({n}), {sign}));\n")
        });
    let suite =
        |n: usize| format!("{header}describe('sign', () => {{\n{}}});\n", cases[..n].concat());
    let ids = ["positive", "negative", "zero"].map(|name| format!("{tests}::sign > {name}"));
    assert_chain(
        bed,
        [
            &[start, &[(source, &code("")), (tests, &suite(1))]].concat(),
            &[(source, &code("if (n <= 0) return -1;")), (tests, &suite(2))],
            &[(source, &code("if (n < 0) return -1;")), (tests, &suite(3))],
        ],
        ids.each_ref().map(String::as_str),
    );
}

#[test]
#[ignore = "needs Node.js"]
fn node_validates_a_chain_that_is_built_in_each_state() {
    let scripts =
        json!({ "test": "npm run build && node --test", "build": "cp source.js built.js" });
    let manifest = json!({ "scripts": scripts }).to_string();
    let header = format!("{ASSERT}{NODE_TEST}const {{ sign }} = require('./built.js');\n");
    let start = [("package.json", &*manifest), ("built.js", "exports.sign = () => 'stale';\n")];
    assert_script_chain(&bed("node"), &start, "source.js", "sign.test.js", &header);
}

#[test]
#[ignore = "needs Node.js"]
fn mocha_validates_a_chain_with_yarn() {
    let manifest = manifest("mocha", json!({ "mocha": "10.3.0" }));
    let start = [("package.json", &*manifest), ("yarn.lock", "# yarn lockfile v1\n")];
    let header = format!("{ASSERT}const {{ sign }} = require('../sign.js');\n");
    assert_script_chain(&bed("mocha"), &start, "sign.js", "test/sign.js", &header);
}

#[test]
#[ignore = "needs Node.js"]
fn jest_validates_a_chain_with_the_packages_of_its_day() {
    let bed = bed("jest");
    let manifest = manifest("jest", json!({ "jest": "*", "unreachable": "github:nobody/nothing" }));
    let header = format!("{ASSERT}const {{ sign }} = require('./sign.js');\n");
    let start = [("package.json", &*manifest), ("jest.config.json", r#"{ "transform": {} }"#)];
    assert_script_chain(&bed, &start, "sign.js", "sign.test.js", &header);
    let lock = bed.workspace.value("SELECT lock FROM pr1_environments");
    let lock: Value = serde_json::from_str(lock.as_str().unwrap()).unwrap();
    assert_eq!(lock["packages"]["node_modules/jest"]["version"], "29.7.0");
}

#[test]
#[ignore = "needs Node.js"]
fn a_dependency_may_be_published_after_the_commit() {
    let bed = bed("mocha");
    // Three days before that release of is-number.
    bed.repo.set_time(1_530_403_200);
    let files = [
        ("package.json", &*manifest("mocha", json!({ "mocha": "5.2.0", "is-number": "7.0.0" }))),
        ("a.test.js", "it('loads', () => { require('is-number'); });\n"),
    ];
    let runs = bed.run(&[(&bed.repo.commit("Start", &files), &["a.test.js"], None)], "", "");
    assert_outcomes(&bed, &runs[0], &[("loads", "passed")], &[]);
}

#[test]
#[ignore = "needs Node.js"]
fn vitest_validates_a_chain_across_a_pnpm_workspace() {
    let root = manifest("vitest run", json!({ "vitest": "1.3.1" }));
    let start = [
        ("package.json", &*root),
        ("pnpm-lock.yaml", "lockfileVersion: '9.0'\n"),
        ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
        // The nearest configuration works only as a part of the root's.
        ("vitest.config.mjs", "export default {};\n"),
        ("packages/app/vitest.config.mjs", "export default { test: { dir: 'packages/app' } };\n"),
        ("packages/core/package.json", r#"{ "name": "core", "version": "1.0.0" }"#),
        (
            "packages/app/package.json",
            r#"{ "name": "app", "dependencies": { "core": "workspace:*" } }"#,
        ),
    ];
    let header = format!("{VITEST}import assert from 'assert';\nimport {{ sign }} from 'core';\n");
    let (source, tests) = ("packages/core/index.js", "packages/app/sign.test.ts");
    assert_script_chain(&bed("vitest"), &start, source, tests, &header);
}

const TROUBLE: &str = r#"
describe('a', () => {
  it('exits', () => { process.exit(0); });
  it('fails', () => { console.log('ok 1 - fails'); throw new Error('no'); });
  it('hangs', () => { for (;;); });
  it.skip('skips', () => {});
  it('twice', () => {});
  it('twice', () => { throw new Error('no'); });
  it('works :: "quoted" (1 ms)', () => {});
});
"#;

/// `exits` is what becomes of a test that calls `process.exit`.
#[track_caller]
fn assert_trouble_is_contained(runner: &'static str, packages: Value, header: &str, exits: &str) {
    let bed = bed(runner);
    let files = [
        ("package.json", &*manifest(runner, packages)),
        ("a.test.js", &format!("{header}it('loads', () => {{}});\n")),
        // Where the environment's trial does not look.
        ("e2e/broken.test.js", "throw new Error('no such export');\n"),
        ("e2e/trouble.test.js", &format!("{header}{TROUBLE}")),
    ];
    let sha = bed.repo.commit("Start", &files);
    let tests = ["e2e/broken.test.js", "e2e/trouble.test.js"];
    let runs = bed.run(&[(&sha, &tests, None)], "", "test_timeout = 5");
    let expected = [
        ("a > exits", exits),
        ("a > fails", "failed"),
        ("a > hangs", "timed_out"),
        ("a > skips", "skipped"),
        ("a > twice", "failed"),
        ("a > works :: \"quoted\" (1 ms)", "passed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &tests[..1]);
}

#[test]
#[ignore = "needs Node.js"]
fn node_contains_trouble() {
    assert_trouble_is_contained("node", json!({}), NODE_TEST, "died");
}

#[test]
#[ignore = "needs Node.js"]
fn mocha_contains_trouble() {
    assert_trouble_is_contained("mocha", json!({ "mocha": "10.3.0" }), "", "died");
}

#[test]
#[ignore = "needs Node.js"]
fn jest_contains_trouble() {
    assert_trouble_is_contained("jest", json!({ "jest": "29.7.0" }), "", "died");
}

#[test]
#[ignore = "needs Node.js"]
fn vitest_contains_trouble() {
    assert_trouble_is_contained("vitest", json!({ "vitest": "1.3.1" }), VITEST, "failed");
}

#[test]
#[ignore = "needs Node.js"]
fn a_patch_cannot_configure_the_runner() {
    let bed = bed("mocha");
    let files = [
        ("package.json", &*manifest("mocha", json!({ "mocha": "10.3.0" }))),
        ("a.test.js", "it('fails', () => require('assert').ok(false));\n"),
    ];
    let sha = bed.repo.commit("Start", &files);
    bed.repo.commit("Force a pass", &[(".mocharc.js", "require('assert').ok = () => {};\n")]);
    let patch = bed.repo.git(&["diff", &sha, "HEAD"]);
    let runs = bed.run(&[(&sha, &["a.test.js"], Some(&patch))], "", "");
    assert_outcomes(&bed, &runs[0], &[("fails", "failed")], &[]);
}

#[test]
#[ignore = "needs Node.js"]
fn tests_may_use_colours_and_the_log_has_none() {
    let bed = bed("node");
    let test = format!(
        "{ASSERT}{NODE_TEST}console.log('a\\x1b[31m red é');\n\
         it('works', () => assert.equal(process.env.NO_COLOR, undefined));\n"
    );
    let sha = bed.repo.commit("Start", &[("package.json", "{}"), ("a.test.js", &test)]);
    let runs = bed.run(&[(&sha, &["a.test.js"], None)], "", "");
    bed.assert_passes(&runs[0], 1);
    assert!(bed.log(&runs[0]).contains("a red é"));
}

#[test]
#[ignore = "needs Node.js"]
fn the_reader_of_a_fixture_is_found_behind_a_slow_file() {
    let bed = bed("node");
    let code = |rule: &str| format!("exports.sign = (n) => {{\n  {rule}\n  return 1;\n}};\n");
    let test = |body: &str| format!("{ASSERT}{NODE_TEST}{body}\n");
    let slow = test("it('waits', () => new Promise((end) => setTimeout(end, 1500)));");
    let reader = test(
        "const folder = `${__dirname}/${'cas' + 'es'}`;
         for (const name of require('fs').readdirSync(folder)) it('reads', () => {
           const [n, sign] = require(`${folder}/${name}`);
           assert.equal(require('../sign.js').sign(n), sign);
         });",
    );
    let start = [
        ("package.json", &*manifest("node --test", json!({}))),
        ("sign.js", &code("")),
        ("test/a.test.js", &(slow + "// Not from 'cases'.\n")),
        ("test/z.test.js", &reader),
        ("test/cases/positive.json", "[2, 1]"),
    ];
    bed.repo.commit("Start", &start);
    let first =
        [("sign.js", &*code("if (n <= 0) return -1;")), ("test/cases/negative.json", "[-2, -1]")];
    bed.repo.commit("Fix negative numbers (#1)", &first);
    let second = [("sign.js", &*code("if (n < 0) return -1;")), ("test/cases/zero.json", "[0, 1]")];
    bed.repo.commit("Fix zero, broken by #1 (#2)", &second);
    let repo = bed.repo.named("synthetic/node");
    let settings = ["params.fair=false", "params.repeats=0", "params.test_budget=0.02"];
    let args = ["run", "--repo", &repo, "--only", "node__1-2"];
    bed.workspace.ok(args.into_iter().chain(settings.into_iter().flat_map(|one| ["--set", one])));
    let mended = bed.workspace.sql("SELECT PR2_FAIL_TO_PASS FROM executable");
    assert_eq!(mended, [json!({ "PR2_FAIL_TO_PASS": ["test/z.test.js::reads"] })]);
}
