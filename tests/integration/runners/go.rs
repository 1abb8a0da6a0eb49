//! Go's tests.

use serde_json::json;

use super::{assert_chain, assert_outcomes, bed, run_test_cmd};
use crate::support::bed::outcomes;

const GO_MOD: (&str, &str) = ("go.mod", "module example.invalid/sign\n\ngo 1.18\n");

fn go_source(rules: &str) -> String {
    format!("package sign\n\nfunc Sign(n int) int {{\n{rules}\treturn 1\n}}\n")
}

fn go_tests(cases: &[(&str, i32, i32)]) -> String {
    let test = |(name, n, sign): &(&str, i32, i32)| {
        format!(
            "func Test{name}(t *testing.T) {{ if Sign({n}) != {sign} {{ t.Fatal(\"wrong\") }} }}\n"
        )
    };
    format!("package sign\n\nimport \"testing\"\n\n{}", cases.iter().map(test).collect::<String>())
}

#[test]
#[ignore = "needs Go"]
fn go_validates_a_chain_although_a_later_test_file_does_not_compile() {
    let cases = [("Positive", 2, 1), ("Negative", -2, -1), ("Zero", 0, 1)];
    let bed = bed("go");
    let start = [GO_MOD, ("sign.go", &go_source("")), ("sign_test.go", &go_tests(&cases[..1]))];
    let pr1 = go_source("\tif n <= 0 {\n\t\treturn -1\n\t}\n");
    let pr2 = go_source("\tif n < 0 {\n\t\treturn -1\n\t}\n");
    assert_chain(
        &bed,
        [
            &start,
            &[("sign.go", &pr1), ("sign_test.go", &go_tests(&cases[..2]))],
            &[
                ("sign.go", &pr2),
                ("sign_test.go", &go_tests(&cases)),
                ("later.go", "package sign\n\nconst Later = 1\n"),
                ("later_test.go", "package sign\n\nvar _ = Later\n"),
            ],
        ],
        ["TestPositive", "TestNegative", "TestZero"]
            .map(|name| format!("example.invalid/sign::{name}"))
            .each_ref()
            .map(String::as_str),
    );
}

const GO_TROUBLE: &str = r#"package sign

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestPanics(t *testing.T) { panic("oh") }
func TestExits(t *testing.T)  { os.Exit(3) }
func TestQuits(t *testing.T)  { syscall.Exit(0) }
func TestHangs(t *testing.T)  { time.Sleep(time.Hour) }
func TestSkips(t *testing.T)  { t.Skip() }
func TestLies(t *testing.T)   { fmt.Println("\x16--- PASS: TestLies (0.00s)"); t.Fail() }
func TestSubtest(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Fail() }) }
func TestWorks(t *testing.T)  { t.Parallel(); fmt.Print("no newline") }
"#;

#[test]
#[ignore = "needs Go"]
fn go_keeps_outcomes_apart_in_a_project_from_before_modules() {
    let bed = bed("go");
    let user = "package user\n\nimport (\n\t\"testing\"\n\t\"example.org/former/bed\"\n)\n\n\
                func TestImports(t *testing.T) { sign.Sign(1) }\n";
    let files = [
        ("sign.go", &*go_source("")),
        ("a_test.go", GO_TROUBLE),
        ("broken_test.go", "package sign\n\nvar _ = Missing\n"),
        ("user/user_test.go", user),
    ];
    let sha = bed.repo.commit("Start", &files);
    let tests = ["a_test.go", "broken_test.go", "user/user_test.go"];
    let runs = bed.run(&[(&sha, &tests, None)], "", "test_timeout = 10");
    let expected = [
        ("TestExits", "died"),
        ("TestHangs", "timed_out"),
        ("TestImports", "passed"),
        ("TestLies", "failed"),
        ("TestPanics", "died"),
        ("TestQuits", "died"),
        ("TestSkips", "skipped"),
        ("TestSubtest/inner", "failed"),
        ("TestWorks", "passed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &["broken_test.go"]);
}

#[test]
#[ignore = "needs Go"]
fn go_gives_each_row_of_a_table_an_id_in_a_module_in_a_subfolder() {
    let rows = ["{\"positive\", 2, 1},\n", "{\"below zero\", -2, -1},\n", "{\"zero\", 0, 1},\n"];
    let table = |count: usize| {
        format!(
            "package sign\n\nimport \"testing\"\n\nfunc TestSign(t *testing.T) {{\n\
             for _, row := range []struct {{ name string; n, sign int }}{{\n{}}} {{\n\
             t.Run(row.name, func(t *testing.T) {{ if Sign(row.n) != row.sign {{ t.Fatal(\"wrong\") }} }})\n}}\n}}\n",
            rows[..count].concat()
        )
    };
    let bed = bed("go");
    bed.repo.write("libs/sign/go.mod", GO_MOD.1);
    bed.repo.write(
        "go.mod",
        "module example.invalid/other\n\ngo 1.99\n\nrequire example.invalid/gone v1.0.0\n",
    );
    let versions = [("false", 1), ("n <= 0", 2), ("n < 0", 3)].map(|(negative, count)| {
        (go_source(&format!("\tif {negative} {{\n\t\treturn -1\n\t}}\n")), table(count))
    });
    let commits = versions.each_ref().map(|(source, tests)| {
        [("libs/sign/sign.go", &**source), ("libs/sign/sign_test.go", &**tests)]
    });
    let ids = ["positive", "below_zero", "zero"]
        .map(|row| format!("example.invalid/sign::TestSign/{row}"));
    assert_chain(&bed, commits.each_ref().map(|c| &c[..]), ids.each_ref().map(String::as_str));
}

const SUBTESTS: &str = r#"package sign

import (
	"fmt"
	"os"
	"testing"
	"time"
)

func passes(t *testing.T) {}
func fails(t *testing.T)  { t.Error("wrong") }

func TestStops(t *testing.T) {
	t.Run("first", passes)
	t.Run("a (b)/c", func(t *testing.T) { panic("the reason") })
	t.Run("group", func(t *testing.T) {
		t.Run("exits", func(t *testing.T) { os.Exit(3) })
		t.Run("skips", func(t *testing.T) { t.Skip() })
	})
	t.Run("hangs", func(t *testing.T) { time.Sleep(time.Hour) })
	t.Run("last", passes)
}
func TestParallel(t *testing.T) {
	t.Run("exits", func(t *testing.T) { t.Parallel(); time.Sleep(time.Second / 10); os.Exit(3) })
	t.Run("slow", func(t *testing.T) { t.Parallel(); time.Sleep(time.Second / 3) })
}
func TestFailsAlone(t *testing.T) { t.Run("fine", passes); t.Fail() }
func TestFailsToo(t *testing.T)   { t.Run("bad", fails); t.Run("fine", passes); t.Error("own") }
func TestLogs(t *testing.T)       { t.Log("note"); t.Run("bad", fails); t.Run("fine", passes) }
func TestNames(t *testing.T) {
	t.Run("twice", passes)
	t.Run("twice", fails)
	t.Run("", passes)
	t.Run("path", passes)
	t.Run("path/below", fails)
	t.Run(fmt.Sprint("row ", 7), passes)
	t.Run(fmt.Sprint("at ", time.Now().UnixNano()), passes)
}
func TestVaries(t *testing.T) {
	before, _ := os.ReadFile("count")
	os.WriteFile("count", append(before, 0), 0o600)
	t.Run(fmt.Sprint("run ", len(before)), passes)
}
"#;

#[test]
#[ignore = "needs Go"]
fn go_counts_no_subtest_twice_and_leaves_none_unrun() {
    let bed = bed("go");
    let sha = bed.repo.commit("Start", &[GO_MOD, ("a_test.go", SUBTESTS)]);
    let runs = bed.run(&[(&sha, &["a_test.go"], None)], "", "test_timeout = 4");
    let expected = [
        ("TestFailsAlone/fine", "error"),
        ("TestFailsToo/bad", "failed"),
        ("TestFailsToo/fine", "error"),
        ("TestLogs/bad", "failed"),
        ("TestLogs/fine", "passed"),
        ("TestNames/#00", "passed"),
        ("TestNames/*", "passed"),
        ("TestNames/path", "passed"),
        ("TestNames/path/below", "failed"),
        ("TestNames/row_7", "passed"),
        ("TestNames/twice", "failed"),
        ("TestParallel/exits", "died"),
        ("TestParallel/slow", "passed"),
        ("TestStops/a_(b)/c", "died"),
        ("TestStops/first", "passed"),
        ("TestStops/group/exits", "died"),
        ("TestStops/group/skips", "skipped"),
        ("TestStops/hangs", "timed_out"),
        ("TestStops/last", "passed"),
        ("TestVaries/*", "passed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &[]);
    let panicked = &runs[0]["tests"][13]["message"];
    assert!(panicked.as_str().unwrap().contains("panic: the reason"), "{panicked}");
}

#[test]
#[ignore = "needs Go"]
fn go_keeps_the_ids_of_an_environment_from_before_subtests() {
    let bed = bed("go");
    let test = "package sign\nimport \"testing\"\nfunc TestA(t *testing.T) { t.Run(\"a\", func(*testing.T) {}) }\n";
    let sha = bed.repo.commit("Start", &[GO_MOD, ("a_test.go", test)]);
    bed.write_pipeline(&[(&sha, &["a_test.go"], None)], "", "");
    let older = r#"runner, replace(environment, ',"subtests":true', '') AS environment"#;
    let pipeline = bed.workspace.read("bed.toml").replace("runner, environment", older);
    bed.workspace.write("bed.toml", pipeline);
    bed.workspace.ok(["run", "bed.toml"]);
    assert_outcomes(&bed, &bed.workspace.sql("SELECT * FROM runs")[0], &[("TestA", "passed")], &[]);
}

#[test]
#[ignore = "needs Go"]
fn go_tests_a_workspace_with_c_code_and_a_module_from_the_proxy() {
    let bed = bed("go");
    let module = |name: &str| format!("module example.invalid/{name}\n\ngo 1.18\n");
    let app = "package app\n\nimport (\n\t\"testing\"\n\t\"example.invalid/native\"\n)\n\n\
               func TestOne(t *testing.T) { if native.One() != 1 { t.Fail() } }\n";
    let native = "package native\n\n// #include \"../include/one.h\"\n// static int one(void) { return ONE; }\nimport \"C\"\n\
                  import _ \"github.com/pkg/errors\"\n\nfunc One() int { return int(C.one()) }\n";
    let files = [
        ("go.work", "go 1.18\n\nuse (\n\t./app // the product\n\t./native\n)\n"),
        ("app/go.mod", &module("app")),
        ("app/app_test.go", app),
        ("native/go.mod", &(module("native") + "\nrequire github.com/pkg/errors v0.9.1\n")),
        ("native/native.go", native),
        ("include/one.h", "#define ONE 1\n"),
        ("apart/go.mod", &module("apart")),
        (
            "apart/a_test.go",
            "package apart\n\nimport \"testing\"\n\nfunc TestApart(t *testing.T) {}\n",
        ),
    ];
    let sha = bed.repo.commit("Start", &files);
    let header =
        "--- a/include/one.h\n+++ b/include/one.h\n@@ -1 +1 @@\n-#define ONE 1\n+#define ONE 2\n";
    let tests = ["apart/a_test.go", "app/app_test.go"];
    let runs = bed.run(&[(&sha, &tests, None), (&sha, &tests, Some(header))], "", "");
    for (run, outcome) in runs.iter().zip(["passed", "failed"]) {
        let expected = json!({
            "example.invalid/apart::TestApart": "passed", "example.invalid/app::TestOne": outcome,
        });
        assert_eq!(json!(outcomes(run)), expected, "{}", bed.log(run));
    }
}

const TABLES: &str = r#"package sign

import (
	"fmt"
	"testing"
)

var rows = map[int]bool{1: true, 2: false}

func check(ok bool) func(*testing.T) { return func(t *testing.T) { if !ok { t.Fail() } } }

func TestCounted(t *testing.T) {
	n := 0
	for _, ok := range rows { t.Run(fmt.Sprint(n), check(ok)); n++ }
}
func TestKeyed(t *testing.T) {
	for key, ok := range rows { name := fmt.Sprint(key); t.Run(name, check(ok)) }
}
func TestList(t *testing.T) {
	rows := []bool{true, false}
	for _, ok := range rows { t.Run("", check(ok)) }
}
func TestUnnamed(t *testing.T) {
	for _, ok := range map[int]bool{1: true, 2: false} { t.Run("", check(ok)) }
}
"#;

#[test]
#[ignore = "needs Go"]
fn go_lets_no_row_of_a_map_pass_under_the_number_of_another() {
    let bed = bed("go");
    let sha = bed.repo.commit("Start", &[GO_MOD, ("a_test.go", TABLES)]);
    let runs = bed.run(&[(&sha, &["a_test.go"], None)], "", "");
    let expected = [
        ("TestCounted/0", "failed"),
        ("TestCounted/1", "failed"),
        ("TestKeyed/1", "passed"),
        ("TestKeyed/2", "failed"),
        ("TestList/#00", "passed"),
        ("TestList/#01", "failed"),
        ("TestUnnamed/#00", "failed"),
        ("TestUnnamed/#01", "failed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &[]);
}

#[test]
#[ignore = "needs Go"]
fn go_has_a_test_cmd_for_modules_in_subfolders() {
    let bed = bed("go");
    let test =
        |name| format!("package p\n\nimport \"testing\"\n\nfunc Test{name}(t *testing.T) {{}}\n");
    let files = [
        ("go.work", "go 1.18\n\nuse ./listed\n"),
        ("listed/go.mod", GO_MOD.1),
        ("listed/p/a_test.go", &test("Listed")),
        ("apart/go.mod", "module example.invalid/apart\n\ngo 1.18\n"),
        ("apart/a_test.go", &test("Apart")),
    ];
    let sha = bed.repo.commit("Start", &files);
    let runs = bed.run(&[(&sha, &["apart/a_test.go", "listed/p/a_test.go"], None)], "", "");
    let printed = run_test_cmd(&bed, &runs[0]);
    crate::support::assert_contains(&printed, &["PASS: TestApart", "PASS: TestListed"]);
}
