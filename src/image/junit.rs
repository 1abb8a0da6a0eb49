//! A state's outcomes as JUnit XML, in which `classname::name` is a test's id.

use std::fmt::Write;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Outcomes {
    state_status: String,
    detail: String,
    tests: Vec<Test>,
    collection_errors: Vec<Uncollected>,
}

#[derive(Deserialize)]
struct Test {
    test_id: String,
    outcome: String,
    message: String,
}

#[derive(Deserialize)]
struct Uncollected {
    file: String,
    message: String,
}

impl Outcomes {
    /// A state that did not run to its end passes nothing.
    fn counted(&self) -> &[Test] {
        if self.state_status == "ran" { &self.tests } else { &[] }
    }

    pub fn junit(&self) -> String {
        let mut cases = Vec::new();
        for Test { test_id, outcome, message } in self.counted() {
            let (class, name) = test_id.split_once("::").unwrap_or(("", test_id));
            let element = match outcome.as_str() {
                "passed" => None,
                "failed" => Some("failure"),
                "skipped" | "xfailed" => Some("skipped"),
                _ => Some("error"),
            };
            cases.push((class, name, element, outcome.as_str(), message));
        }
        for Uncollected { file, message } in &self.collection_errors {
            cases.push(("", file, Some("error"), "not_collected", message));
        }
        if self.state_status != "ran" {
            cases.push(("", "state", Some("error"), &self.state_status, &self.detail));
        }
        let count = |element| cases.iter().filter(|case| case.2 == Some(element)).count();
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<testsuites>\n\
             <testsuite name=\"foresight\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
            cases.len(),
            count("failure"),
            count("error"),
            count("skipped"),
        );
        for (class, name, element, kind, message) in cases {
            let inner = element
                .map(|tag| format!("<{tag} type=\"{kind}\" message=\"{}\"/>", escape(message)));
            let (class, name, inner) = (escape(class), escape(name), inner.unwrap_or_default());
            let _ =
                writeln!(xml, "<testcase classname=\"{class}\" name=\"{name}\">{inner}</testcase>");
        }
        xml + "</testsuite>\n</testsuites>\n"
    }

    /// A [`line`] for each test.
    pub fn lines(&self) -> String {
        self.counted().iter().map(|test| line(&test.test_id, test.outcome == "passed")).collect()
    }
}

/// What SWE-bench's `parse_log_jest_json` reads.
pub fn line(test_id: &str, passed: bool) -> String {
    let id = test_id.replace('\n', r"\n").replace('\r', r"\r");
    format!("[{}] {id}\n", if passed { "PASSED" } else { "FAILED" })
}

/// For an attribute, in which a parser would turn bare line breaks into spaces.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' | '<' | '>' | '"' | '\n' | '\r' | '\t' => format!("&#{};", u32::from(c)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}'.to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn outcomes(status: &str) -> Outcomes {
        let tests = json!([
            {"test_id": "a.b::c[\"<&\n::]", "outcome": "passed", "message": ""},
            {"test_id": "a.b::d", "outcome": "timed_out", "message": "\u{1b}[0m"},
        ]);
        let report = json!({"state_status": status, "detail": "why", "tests": tests, "collection_errors": []});
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn ids_and_messages_stay_text() {
        let xml = outcomes("ran").junit();
        assert!(
            xml.contains(
                r#"<testcase classname="a.b" name="c[&#34;&#60;&#38;&#10;::]"></testcase>"#
            )
        );
        assert!(xml.contains("<error type=\"timed_out\" message=\"\u{fffd}[0m\"/>"), "{xml}");
        assert_eq!(outcomes("ran").lines(), "[PASSED] a.b::c[\"<&\\n::]\n[FAILED] a.b::d\n");
    }

    #[test]
    fn a_state_that_died_passes_nothing() {
        let died = outcomes("runner_died");
        assert_eq!(died.lines(), "");
        assert!(died.junit().contains(r#"tests="1" failures="0" errors="1""#));
    }
}
