//! The same chain in each language besides Python: of three held-out tests, one needs the fix's
//! helper, one its message, and one neither.

use serde_json::json;

use crate::support::{Repo, Workspace, assert_contains};

struct Language {
    manifest: (&'static str, &'static str),
    path: &'static str,
    /// At the start, after PR1 and after PR2.
    code: [&'static str; 3],
    /// A test file's path and text, from its name and the condition that it asserts.
    test: fn(&str, &str) -> (String, String),
    /// Those of the tests old, half, zero, helper and message.
    conditions: [&'static str; 5],
    signature: &'static str,
}

#[track_caller]
fn assert_only_the_fair_test_counts(language: &Language) {
    let workspace = Workspace::new();
    let repo = Repo::init(workspace.path("lib"));
    repo.write(language.manifest.0, language.manifest.1);
    let names = ["old", "half", "zero", "helper", "message"];
    let messages =
        ["Start", "Add a share of a whole, in percent (#1)", "Fix a share of nothing (#2)"];
    for ((message, code), count) in messages.into_iter().zip(language.code).zip([1, 2, 5]) {
        for (name, condition) in names.into_iter().zip(language.conditions).take(count) {
            let (path, text) = (language.test)(name, condition);
            repo.write(&path, text);
        }
        repo.commit(message, &[(language.path, code)]);
    }
    let sets = ["--set=params.repeats=0", "--set=pr1_diffs.neighbours=1", "--only=lib__1-2"];
    workspace.ok(["run", "--repo", &repo.named("acme/lib")].iter().chain(&sets));
    let found = workspace.sql(
        "SELECT lower(regexp_match(test_id, '(?i)(zero|helper|message)')[1]) AS test, reason \
         FROM test_findings WHERE test_set = 'ANTICIPATION_FAIL_TO_PASS' ORDER BY 1",
    );
    let expected = [
        ("helper", Some("needs_unstated_words")),
        ("message", Some("needs_unstated_words")),
        ("zero", None),
    ];
    let expected = expected.map(|(test, reason)| json!({ "test": test, "reason": reason }));
    assert_eq!(found, expected, "{}", workspace.ok(["show", "lib__1-2"]).stdout);
    let statement = workspace.value("SELECT problem_statement FROM instances WHERE in_sample");
    assert_contains(statement.as_str().unwrap(), &[language.signature]);
}

#[test]
#[ignore = "needs Node.js"]
fn javascript() {
    assert_only_the_fair_test_counts(&Language {
        manifest: ("package.json", r#"{ "scripts": { "test": "node --test" } }"#),
        path: "lib.js",
        code: [
            "exports.one = 1\n",
            "exports.one = 1\nexports.share = (part, whole) => {\n  return `${100 * part / whole}`\n}\n",
            "exports.one = 1\nexports.isNothing = (n) => n === 0\nexports.share = (part, whole) => {\n  \
             if (exports.isNothing(whole)) return 'no such share'\n  return `${100 * part / whole}`\n}\n",
        ],
        test: |name, condition| {
            let header = "const { it } = require('node:test')\nconst lib = require('./lib.js')\n";
            (
                format!("{name}.test.js"),
                format!("{header}it('{name}', () => require('assert')({condition}))\n"),
            )
        },
        conditions: [
            "lib.one === 1",
            "lib.share(1, 2) === '50'",
            "lib.share(1, 0) !== 'Infinity'",
            "lib.isNothing(0)",
            "/such share/.test(lib.share(1, 0))",
        ],
        signature: "`exports.share = (part, whole)`",
    });
}

#[test]
#[ignore = "needs Go"]
fn go() {
    assert_only_the_fair_test_counts(&Language {
        manifest: ("go.mod", "module example.invalid/lib\n\ngo 1.18\n"),
        path: "lib.go",
        code: [
            "package lib\n\nconst One = 1\n",
            "package lib\n\nconst One = 1\n\nfunc Share(part, whole int) (int, string) {\n\treturn 100 * part / whole, \"\"\n}\n",
            "package lib\n\nconst One = 1\n\nfunc isNothing(n int) bool { return n == 0 }\n\n\
             func Share(part, whole int) (int, string) {\n\tif isNothing(whole) {\n\t\treturn 0, \"no such share\"\n\t}\n\
             \treturn 100 * part / whole, \"\"\n}\n",
        ],
        test: |name, condition| {
            let test = format!(
                "func Test_{name}(t *testing.T) {{\n\tif {condition} {{\n\t\treturn\n\t}}\n\tt.Fail()\n}}\n"
            );
            (format!("{name}_test.go"), format!("package lib\n\nimport \"testing\"\n\n{test}"))
        },
        conditions: [
            "One == 1",
            "n, _ := Share(1, 2); n == 50",
            "n, _ := Share(1, 0); n == 0",
            "isNothing(0)",
            "_, why := Share(1, 0); why == \"no such share\"",
        ],
        signature: "`func Share(part, whole int) (int, string)`",
    });
}

#[test]
#[ignore = "slow"]
fn rust() {
    assert_only_the_fair_test_counts(&Language {
        manifest: ("Cargo.toml", "[package]\nname = 'lib'\nversion = '1.0.0'\nedition = '2021'\n"),
        path: "src/lib.rs",
        code: [
            "pub const ONE: u32 = 1;\n",
            "pub const ONE: u32 = 1;\n\npub fn share(part: u32, whole: u32) -> Result<u32, &'static str> {\n    Ok(100 * part / whole)\n}\n",
            "pub const ONE: u32 = 1;\n\npub fn is_nothing(n: u32) -> bool { n == 0 }\n\n\
             pub fn share(part: u32, whole: u32) -> Result<u32, &'static str> {\n    \
             if is_nothing(whole) {\n        return Err(\"no such share\");\n    }\n    Ok(100 * part / whole)\n}\n",
        ],
        test: |name, condition| {
            (
                format!("tests/{name}.rs"),
                format!("#[test]\nfn {name}() {{ assert!({condition}) }}\n"),
            )
        },
        conditions: [
            "lib::ONE == 1",
            "lib::share(1, 2) == Ok(50)",
            "lib::share(1, 0).is_err()",
            "lib::is_nothing(0)",
            "lib::share(1, 0) == Err(\"no such share\")",
        ],
        signature: "`pub fn share(part: u32, whole: u32) -> Result<u32, &'static str>`",
    });
}
