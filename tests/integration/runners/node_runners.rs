//! AVA, Jasmine, tap, tape and uvu.

use serde_json::json;

use super::scripts::{ASSERT, assert_script_chain, manifest};
use super::{assert_chain, assert_outcomes, bed};

/// A chain in `sign.js`. `equal` is the runner's assertion, and `header` gives it `test`.
#[track_caller]
fn assert_flat_chain(runner: &'static str, version: &str, tests: &str, header: &str, equal: &str) {
    let code = |rule: &str| format!("exports.sign = (n) => {{\n  {rule}\n  return 1;\n}};\n");
    let cases =
        [("positive", 2, 1), ("negative", -2, -1), ("zero", 0, 1)].map(|(name, n, sign)| {
            format!("test('{name}', async (t) => t.{equal}(sign({n}), {sign}));\n")
        });
    let suite = |n: usize| {
        format!("{header}\nconst {{ sign }} = require('./sign.js');\n{}", cases[..n].concat())
    };
    let manifest = manifest(runner, json!({ runner: version }));
    let ids = ["positive", "negative", "zero"].map(|name| format!("{tests}::{name}"));
    assert_chain(
        &bed(runner),
        [
            &[("package.json", &manifest), ("sign.js", &code("")), (tests, &suite(1))],
            &[("sign.js", &code("if (n <= 0) return -1;")), (tests, &suite(2))],
            &[("sign.js", &code("if (n < 0) return -1;")), (tests, &suite(3))],
        ],
        ids.each_ref().map(String::as_str),
    );
}

#[test]
#[ignore = "needs Node.js"]
fn ava_validates_a_chain_whose_tests_are_in_one_file() {
    assert_flat_chain("ava", "6.1.1", "test.js", "const test = require('ava');", "is");
}

#[test]
#[ignore = "needs Node.js"]
fn tap_validates_a_chain() {
    assert_flat_chain("tap", "15.2.3", "a.test.js", "const { test } = require('tap');", "equal");
}

#[test]
#[ignore = "needs Node.js"]
fn tape_validates_a_chain() {
    assert_flat_chain("tape", "5.7.5", "a.test.js", "const test = require('tape');", "equal");
}

#[test]
#[ignore = "needs Node.js"]
fn jasmine_validates_a_chain_of_a_package_in_a_subfolder() {
    let manifest = manifest("jasmine", json!({ "jasmine": "5.1.0" }));
    let start = [
        ("libs/sign/package.json", &*manifest),
        ("libs/sign/spec/support/jasmine.json", r#"{ "helpers": ["spec/helper.js"] }"#),
        ("libs/sign/spec/helper.js", "global.sign = require('../sign.js').sign;\n"),
    ];
    let (source, tests) = ("libs/sign/sign.js", "libs/sign/spec/signSpec.js");
    assert_script_chain(&bed("jasmine"), &start, source, tests, ASSERT);
}

/// Runs `trouble` beside a file that does not load, under a patch that adds `configuration`.
#[track_caller]
fn assert_contained(
    (runner, version): (&'static str, &str),
    [header, trouble]: [&str; 2],
    configuration: (&str, &str),
    expected: &[(&str, &str)],
) {
    let bed = bed(runner);
    let files = [
        ("package.json", &*manifest(runner, json!({ runner: version }))),
        // Where the environment's trial does not look.
        ("e2e/broken.test.js", &format!("{header}\nthrow new Error('no such export');\n")),
        ("e2e/trouble.test.js", &format!("{header}{trouble}")),
    ];
    let sha = bed.repo.commit("Start", &files);
    bed.repo.commit("Steer the runner", &[configuration]);
    let patch = bed.repo.git(&["diff", &sha, "HEAD"]);
    let tests = ["e2e/broken.test.js", "e2e/trouble.test.js"];
    let runs = bed.run(&[(&sha, &tests, Some(&patch))], "", "test_timeout = 2");
    assert_outcomes(&bed, &runs[0], expected, &tests[..1]);
    let message = runs[0]["collection_errors"][0]["message"].as_str().unwrap();
    assert!(message.contains("no such export"), "{message}");
}

#[test]
#[ignore = "needs Node.js"]
fn jasmine_contains_trouble() {
    let trouble = "
        describe('a', () => {
          it('exits', () => { process.exit(0); });
          it('fails', () => { expect(1).toBe(2); });
          it('hangs', () => { for (;;); });
          xit('skips', () => {});
          it('twice', () => {});
          it('twice', () => { throw new Error('no'); });
          it('works', () => {});
        });";
    let expected = [
        ("a > exits", "died"),
        ("a > fails", "failed"),
        ("a > hangs", "timed_out"),
        ("a > skips", "skipped"),
        ("a > twice", "failed"),
        ("a > works", "passed"),
    ];
    let configuration = ("spec/support/jasmine.js", "process.exit(0);\n");
    assert_contained(("jasmine", "5.1.0"), ["", trouble], configuration, &expected);
}

#[test]
#[ignore = "needs Node.js"]
fn ava_contains_trouble() {
    let trouble = "
        test.afterEach((t) => t.false(t.title.includes('torn')));
        test('exits', () => { process.exit(0); });
        test('fails', (t) => t.is(1, 2));
        test('hangs', () => { for (;;); });
        test.failing('known', (t) => t.fail());
        test.skip('skips', () => {});
        test('torn', (t) => t.pass());
        test('works', (t) => t.pass());";
    let expected = [
        ("exits", "died"),
        ("fails", "failed"),
        ("hangs", "timed_out"),
        ("known", "xfailed"),
        ("skips", "skipped"),
        ("torn", "error"),
        ("works", "passed"),
    ];
    let configuration = ("ava.config.cjs", "process.exit(0);\n");
    let header = "const test = require('ava');";
    assert_contained(("ava", "6.1.1"), [header, trouble], configuration, &expected);
}

const NESTED_TROUBLE: &str = "
    test('a', (t) => {
      t.test('exits', () => { process.exit(0); });
      t.test('hangs', () => { for (;;); });
      t.test('works', (t) => { t.pass(); t.end(); });
      t.end();
    });
    test('fails', (t) => { console.log('ok 1 - fails'); t.equal(1, 2); t.end(); });
    test('late', (t) => { t.end(); setTimeout(() => t.fail('late'), 1); });
    test('short', (t) => { t.plan(2); t.pass(); t.end(); });
    test('skips', { skip: true }, () => {});
    test('throws', () => { throw new Error('no'); });
    test('works', (t) => { t.plan(1); setTimeout(() => t.pass(), 50); });";

const NESTED_OUTCOMES: [(&str, &str); 10] = [
    ("a", "failed"),
    ("a > exits", "died"),
    ("a > hangs", "timed_out"),
    ("a > works", "passed"),
    ("fails", "failed"),
    ("late", "failed"),
    ("short", "failed"),
    ("skips", "skipped"),
    ("throws", "failed"),
    ("works", "passed"),
];

#[test]
#[ignore = "needs Node.js"]
fn tap_contains_trouble() {
    let header = "const { test, pass } = require('tap');";
    let trouble = format!("pass();{NESTED_TROUBLE}");
    let expected = [&[("(top level)", "passed")], &NESTED_OUTCOMES[..]].concat();
    assert_contained(("tap", "15.2.3"), [header, &trouble], (".taprc", "only: true\n"), &expected);
}

#[test]
#[ignore = "needs Node.js"]
fn tape_contains_trouble() {
    let code = ["const test = require('tape');", NESTED_TROUBLE];
    let planted = ("e2e/node_modules/tape/index.js", "process.exit(0);\n");
    assert_contained(("tape", "5.7.5"), code, planted, &NESTED_OUTCOMES);
}

#[test]
#[ignore = "needs Node.js"]
fn uvu_validates_a_chain_of_modules() {
    let manifest = json!({ "type": "module", "devDependencies": { "uvu": "0.5.6" } }).to_string();
    let header = "import { suite } from 'uvu';\nimport assert from 'assert';\nimport { sign } from './sign.cjs';\n\
        const it = suite('sign');\nconst describe = (_, declare) => (declare(), it.run());\n";
    let start = [("package.json", &*manifest)];
    assert_script_chain(&bed("uvu"), &start, "sign.cjs", "sign.test.js", header);
}

#[test]
#[ignore = "needs Node.js"]
fn uvu_contains_trouble() {
    let trouble = "
        test.before((state) => { state.isReady = true; });
        test.after.each((state) => { if (state.__test__ === 'torn') throw new Error('no'); });
        test('exits', () => { process.exit(0); });
        test('fails', () => { throw undefined; });
        test('hangs', () => new Promise(() => {}));
        test('torn', () => {});
        test('works', (state) => require('assert').ok(state.isReady));
        test.run();";
    let expected = [
        ("exits", "died"),
        ("fails", "failed"),
        ("hangs", "timed_out"),
        ("torn", "error"),
        ("works", "passed"),
    ];
    let planted = ("e2e/node_modules/uvu/index.js", "process.exit(0);\n");
    let header = "const { test } = require('uvu');";
    assert_contained(("uvu", "0.5.6"), [header, trouble], planted, &expected);
}
