//! Reads JUnit XML, in the dialects of CTest, GoogleTest, Surefire, pytest and their like.

use anyhow::{Result, ensure};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::model::report::{CollectionError, Report, TestOutcome, TestResult};

const MAX_MESSAGE: usize = 2000;

/// CTest calls a test skipped if its program was not built.
const NOT_BUILT: &str = "Unable to find executable";

/// Adds the tests of `xml` to `report`.
pub fn read(xml: &str, report: &mut Report) -> Result<()> {
    let mut reader = Reader::from_str(xml);
    let (mut depth, mut is_whole) = (0_usize, false);
    let (mut suite, mut case) = (String::new(), None::<TestResult>);
    loop {
        let (tag, is_open) = match reader.read_event()? {
            Event::Start(tag) => (tag, true),
            Event::Empty(tag) => (tag, false),
            Event::End(_) => {
                depth = depth.saturating_sub(1);
                is_whole = depth == 0;
                case.take().into_iter().for_each(|test| add(test, report));
                continue;
            }
            Event::Eof => break,
            _ => continue,
        };
        if let Some(test) = &mut case {
            let text =
                if is_open { text_of(&reader.read_text(tag.name())?) } else { String::new() };
            note(test, &tag, &text);
            continue;
        }
        depth += usize::from(is_open);
        is_whole = depth == 0;
        match tag.name().0 {
            "testsuite" => suite = attribute(&tag, "name"),
            "testcase" if is_open => case = Some(test_of(&tag, &suite)),
            "testcase" => add(test_of(&tag, &suite), report),
            _ => {}
        }
    }
    ensure!(is_whole, "it ends early");
    Ok(())
}

fn test_of(tag: &BytesStart, suite: &str) -> TestResult {
    let class = Some(attribute(tag, "classname")).filter(|class| !class.is_empty());
    let test_id = format!("{}::{}", class.as_deref().unwrap_or(suite), attribute(tag, "name"));
    let outcome = match &*attribute(tag, "status").to_lowercase() {
        "notrun" | "disabled" | "skipped" => TestOutcome::Skipped,
        "fail" | "failed" => TestOutcome::Failed,
        _ => TestOutcome::Passed,
    };
    TestResult { outcome, ..TestResult::not_run(test_id, attribute(tag, "file")) }
}

/// Takes in an element within a test's.
fn note(test: &mut TestResult, tag: &BytesStart, text: &str) {
    let message = attribute(tag, "message");
    let outcome = match tag.name().0 {
        "failure" if message == "Timeout" => TestOutcome::TimedOut,
        "failure" | "flakyFailure" | "rerunFailure" => TestOutcome::Failed,
        "error" | "flakyError" | "rerunError" => TestOutcome::Error,
        "skipped" => TestOutcome::Skipped,
        // CTest has nothing else to say of a failure.
        "system-out" if test.outcome > TestOutcome::NotRun && test.message.is_empty() => {
            test.outcome
        }
        _ => return,
    };
    if outcome >= test.outcome {
        let message = if message.is_empty() || message == "Failed" { text } else { &message };
        (test.outcome, test.message) =
            (outcome, message.trim().chars().take(MAX_MESSAGE).collect());
    }
}

fn add(test: TestResult, report: &mut Report) {
    if test.outcome == TestOutcome::Skipped && test.message == NOT_BUILT {
        report
            .collection_errors
            .push(CollectionError { file: test.test_id, message: test.message });
    } else {
        report.tests.push(test);
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let value = tag.try_get_attribute(name).ok().flatten().map(|found| found.value);
    html_escape::decode_html_entities(&value.unwrap_or_default()).into_owned()
}

fn text_of(content: &str) -> String {
    match content.trim().strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
        Some(plain) => plain.to_owned(),
        None => html_escape::decode_html_entities(content).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const XML: &str = r#"<?xml version="1.0"?><testsuites><testsuite name="suite">
        <testcase classname="a" name="x &lt; 1"><system-out>fine</system-out></testcase>
        <testcase name="b" status="fail"><failure message=""/><system-out>got &amp;</system-out></testcase>
        <testcase name="c"><properties><property/></properties><error><![CDATA[<why>]]></error></testcase>
        <testcase name="d" status="notrun"/>
        <testcase name="e" status="notrun"><skipped message="Unable to find executable"/></testcase>
        </testsuite></testsuites>"#;

    #[test]
    fn each_dialect_gives_its_outcome_and_message() {
        let mut report = Report::default();
        read(XML, &mut report).unwrap();
        let found = report.tests.iter().map(|test| (&*test.test_id, test.outcome, &*test.message));
        let expected = [
            ("a::x < 1", TestOutcome::Passed, ""),
            ("suite::b", TestOutcome::Failed, "got &"),
            ("suite::c", TestOutcome::Error, "<why>"),
            ("suite::d", TestOutcome::Skipped, ""),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected);
        assert_eq!(report.collection_errors[0].file, "suite::e");
    }

    #[test]
    fn a_report_that_is_cut_short_is_refused() {
        assert!((0..XML.len()).all(|end| read(&XML[..end], &mut Report::default()).is_err()));
    }
}
