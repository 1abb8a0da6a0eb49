//! A state's outcomes as JUnit XML, in which `classname::name` is a test's id.

use std::fmt::Write;

use crate::model::instance::id_in_log;
use crate::model::report::{CollectionError, Report, StateStatus, TestOutcome, TestResult, name};

/// A state that did not run to its end passes nothing.
fn counted(report: &Report) -> &[TestResult] {
    if report.state_status == StateStatus::Ran { &report.tests } else { &[] }
}

pub fn xml(report: &Report) -> String {
    let mut cases = Vec::new();
    for TestResult { test_id, outcome, message, .. } in counted(report) {
        let (class, test) = test_id.split_once("::").unwrap_or(("", test_id));
        let element = match outcome {
            TestOutcome::Passed => None,
            TestOutcome::Failed => Some("failure"),
            TestOutcome::Skipped | TestOutcome::Xfailed => Some("skipped"),
            _ => Some("error"),
        };
        cases.push((class, test, element, name(outcome), message));
    }
    for CollectionError { file, message } in &report.collection_errors {
        cases.push(("", file, Some("error"), "not_collected".into(), message));
    }
    if report.state_status != StateStatus::Ran {
        cases.push(("", "state", Some("error"), name(report.state_status), &report.detail));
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
        let inner =
            element.map(|tag| format!("<{tag} type=\"{kind}\" message=\"{}\"/>", escape(message)));
        let (class, name, inner) = (escape(class), escape(name), inner.unwrap_or_default());
        let _ = writeln!(xml, "<testcase classname=\"{class}\" name=\"{name}\">{inner}</testcase>");
    }
    xml + "</testsuite>\n</testsuites>\n"
}

/// A line for each test, as SWE-bench's `parse_log_jest_json` reads them.
pub fn lines(report: &Report) -> String {
    counted(report)
        .iter()
        .map(|test| line(&test.test_id, test.outcome == TestOutcome::Passed))
        .collect()
}

pub fn line(test_id: &str, passed: bool) -> String {
    format!("[{}] {}\n", if passed { "PASSED" } else { "FAILED" }, id_in_log(test_id))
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

    fn outcomes(status: &str) -> Report {
        let tests = json!([
            {"test_id": "a.b::c[\"<&\n::]", "outcome": "passed", "file": "", "message": ""},
            {"test_id": "a.b::d", "outcome": "timed_out", "file": "", "message": "\u{1b}[0m"},
        ]);
        let report = json!({"state_status": status, "detail": "why", "tests": tests, "collection_errors": []});
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn ids_and_messages_stay_text() {
        let xml = xml(&outcomes("ran"));
        assert!(
            xml.contains(
                r#"<testcase classname="a.b" name="c[&#34;&#60;&#38;&#10;::]"></testcase>"#
            )
        );
        assert!(xml.contains("<error type=\"timed_out\" message=\"\u{fffd}[0m\"/>"), "{xml}");
        assert_eq!(lines(&outcomes("ran")), "[PASSED] a.b::c[\"<&␊::]\n[FAILED] a.b::d\n");
    }

    #[test]
    fn a_state_that_died_passes_nothing() {
        let died = outcomes("runner_died");
        assert_eq!(lines(&died), "");
        assert!(xml(&died).contains(r#"tests="1" failures="0" errors="1""#));
    }
}
