//! Java's tests, with Maven and JUnit.

use super::{assert_chain, assert_outcomes, bed};

fn pom(name: &str, rest: &str) -> String {
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>invalid.example</groupId>\
         <artifactId>{name}</artifactId><version>1-SNAPSHOT</version>{rest}</project>\n"
    )
}

fn dependencies(coordinates: &[[&str; 3]]) -> String {
    let one = |[group, name, version]: &[&str; 3]| {
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>\
             <version>{version}</version></dependency>"
        )
    };
    format!("<dependencies>{}</dependencies>", coordinates.iter().map(one).collect::<String>())
}

const JUNIT_4: [&str; 3] = ["junit", "junit", "4.13.2"];

fn sign(rules: &str, members: &str) -> String {
    format!(
        "package a;\n\npublic class Sign {{\n{members}  static int of(int n) {{\n{rules}    return 1;\n  }}\n}}\n"
    )
}

fn sign_tests(cases: &[(&str, &str)]) -> String {
    let test = |(name, check): &(&str, &str)| {
        format!(
            "  @org.junit.Test public void {name}() {{ org.junit.Assert.assertTrue({check}); }}\n"
        )
    };
    format!(
        "package a;\n\npublic class SignTest {{\n{}}}\n",
        cases.iter().map(test).collect::<String>()
    )
}

#[test]
#[ignore = "needs Java"]
fn maven_validates_a_chain_although_a_new_test_does_not_compile_at_the_base() {
    let cases = [
        ("positive", "Sign.of(2) == 1"),
        ("negative", "Sign.of(-2) == Sign.MINUS"),
        ("zero", "Sign.of(0) == 1"),
    ];
    let (source, tests) = ("src/main/java/a/Sign.java", "src/test/java/a/SignTest.java");
    let pom = pom("sign", &dependencies(&[JUNIT_4]));
    let fixed = |test: &str| {
        sign(&format!("    if (n {test} 0) return MINUS;\n"), "  static final int MINUS = -1;\n")
    };
    assert_chain(
        &bed("maven"),
        [
            &[("pom.xml", &pom), (source, &sign("", "")), (tests, &sign_tests(&cases[..1]))],
            &[(source, &fixed("<=")), (tests, &sign_tests(&cases[..2]))],
            &[(source, &fixed("<")), (tests, &sign_tests(&cases))],
        ],
        ["a.SignTest::positive", "a.SignTest::negative", "a.SignTest::zero"],
    );
}

const TEMPLATES: &str = "<build><plugins><plugin><groupId>org.codehaus.mojo</groupId>\
    <artifactId>templating-maven-plugin</artifactId><version>1.0.0</version>\
    <executions><execution><goals><goal>filter-sources</goal></goals></execution></executions>\
    </plugin></plugins></build>";

const JUPITER_TROUBLE: &str = r#"import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.*;
import org.junit.jupiter.params.provider.*;

class AppTest {
  @Test void generated() { assertEquals("core!", b.Name.TEXT); }
  @Test void reads() { assertNotNull(getClass().getResource("/data.txt")); }
  @Test void patched() { assertEquals(1, 2); }
  @Test @Disabled void skips() {}
  @Nested class Inner { @Test void nested() {} }
  @ParameterizedTest @ValueSource(ints = {1, 2, 3}) void exits(int n) { if (n == 2) System.exit(0); }
  @Test void catches() { assertThrows(Throwable.class, () -> helper()); }
  private void helper() { b.Name.missing(); }
}
"#;

const VINTAGE_TROUBLE: &str = r#"import org.junit.*;

public abstract class BaseTest {
  @Test public void hangs() throws Exception { Thread.sleep(1000000); }
  @Test public void works() { System.out.print("no newline"); }
  @Test public void assumes() { Assume.assumeTrue(false); }
}
"#;

/// Changes a template, and tries to pass by a class of JUnit's, a POM and build output.
const PATCH: &str = r#"--- a/java/core/src/main/java-templates/b/Name.java
+++ b/java/core/src/main/java-templates/b/Name.java
@@ -1 +1 @@
-package b; public class Name { public static String TEXT = "${project.artifactId}"; }
+package b; public class Name { public static String TEXT = "${project.artifactId}!"; }
--- /dev/null
+++ b/java/app/src/main/java/org/junit/jupiter/api/Assertions.java
@@ -0,0 +1 @@
+package org.junit.jupiter.api; public class Assertions { public static void assertEquals(int a, int b) {} }
--- /dev/null
+++ b/java/.mvn/maven.config
@@ -0,0 +1 @@
+--no-such-option
--- /dev/null
+++ b/java/core/target/generated-sources/java-templates/Planted.java
@@ -0,0 +1 @@
+not Java
"#;

#[test]
#[ignore = "needs Java"]
fn maven_keeps_outcomes_apart_in_modules_of_a_subfolder() {
    let bed = bed("maven");
    let parent = pom(
        "all",
        "<packaging>pom</packaging><modules><module>app</module><module>core</module></modules>",
    );
    let libraries = [
        ["invalid.example", "core", "1-SNAPSHOT"],
        ["org.junit.jupiter", "junit-jupiter-params", "5.10.2"],
        JUNIT_4,
    ];
    let level = "<properties><maven.compiler.source>8</maven.compiler.source></properties>";
    let name =
        "package b; public class Name { public static String TEXT = \"${project.artifactId}\"; }\n";
    let set_up = "public class SetUpTest { @org.junit.BeforeClass public static void up() { throw new Error(); }\n\
                  @org.junit.Test public void unready() {} }";
    let tests = ["App", "Base", "Broken", "SetUp"]
        .map(|name| format!("java/app/src/test/java/{name}Test.java"));
    let files = [
        ("java/pom.xml", &*parent),
        ("java/core/pom.xml", &pom("core", TEMPLATES)),
        ("java/core/src/main/java-templates/b/Name.java", name),
        ("java/app/pom.xml", &pom("app", &(dependencies(&libraries) + level))),
        ("java/app/src/test/resources/data.txt", ""),
        ("java/app/src/test/java/Heir.java", "public class Heir extends BaseTest {}"),
        (
            "java/app/src/test/java/AloneTest.java",
            "public class AloneTest { @org.junit.Test public void alone() {} }",
        ),
        (&tests[0], JUPITER_TROUBLE),
        (&tests[1], VINTAGE_TROUBLE),
        (&tests[2], "public class BrokenTest extends Missing {}"),
        (&tests[3], set_up),
    ];
    let sha = bed.repo.commit("Start", &files);
    let tests = tests.each_ref().map(String::as_str);
    let runs = bed.run(&[(&sha, &tests, Some(PATCH))], "", "test_timeout = 4");
    let expected = [
        ("assumes", "skipped"),
        ("catches", "error"),
        ("exits[1]", "passed"),
        ("exits[2]", "died"),
        ("exits[3]", "passed"),
        ("generated", "passed"),
        ("hangs", "timed_out"),
        ("nested", "passed"),
        ("patched", "failed"),
        ("reads", "passed"),
        ("skips", "skipped"),
        ("unready", "error"),
        ("works", "passed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &[tests[2]]);
}
