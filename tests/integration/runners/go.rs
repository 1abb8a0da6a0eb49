//! Go's tests.

use super::{assert_chain, assert_outcomes, bed};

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
        ("TestSubtest", "failed"),
        ("TestWorks", "passed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &["broken_test.go"]);
}
