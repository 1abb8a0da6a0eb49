//! Reads a reviewer's CSV: corrected verdicts, decisions, statements and dropped tests.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;

use super::supplied::Item;
use crate::engine::csv_file::Record;
use crate::engine::error::{problem, suggest};

const HEADER_HINT: &str =
    "the header is instance_id,verdict,value, and may go on with reviewer,note";

/// A chain can have many of these.
pub const DROP_TEST: &str = "drop_test";
/// What a reviewer can do besides correcting a rubric's verdict. With no values, any text is one.
const EDITS: [(&str, &[&str]); 4] = [
    ("decision", &["accept", "reject"]),
    ("problem_statement", &[]),
    ("pr2_problem_statement", &[]),
    (DROP_TEST, &[]),
];

/// The report puts an apostrophe before text that a spreadsheet would take for a formula.
fn unguarded(cell: String) -> String {
    let rest =
        cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@', '\t', '\'']));
    rest.map(str::to_owned).unwrap_or(cell)
}

/// A name as a spreadsheet may have it: `Instance ID`, `New feature`, `TRUE`.
fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// `verdicts` has the values of each verdict that a rubric gives.
pub fn read(path: &Path, mut verdicts: BTreeMap<String, Vec<String>>) -> Result<Vec<Item>> {
    for (name, values) in EDITS {
        verdicts.insert(name.to_owned(), values.iter().map(ToString::to_string).collect());
    }
    let (file, path) = (crate::engine::csv_file::read(path)?, path.display());
    let header: Vec<String> = file.header.iter().map(|name| plain(name)).collect();
    for needed in ["instance_id", "verdict", "value"] {
        if header.iter().filter(|name| *name == needed).count() != 1 {
            return Err(problem(
                format!("{path}: the header needs one column `{needed}`"),
                HEADER_HINT,
            ));
        }
    }
    let mut items: BTreeMap<[String; 3], (u64, Item)> = BTreeMap::new();
    for Record { line, cells } in file.records {
        let named = header.iter().map(String::as_str).zip(cells.into_iter().map(unguarded));
        let mut cells: HashMap<&str, String> = named.filter(|(_, cell)| !cell.is_empty()).collect();
        let mistake =
            |message: String, hint: String| problem(format!("{path}:{line}: {message}"), hint);
        let mut take = |name: &str| {
            cells.remove(name).ok_or_else(|| {
                mistake(format!("`{name}` is empty"), "fill it in, or delete the row".into())
            })
        };
        let (instance_id, verdict, value) =
            (take("instance_id")?, plain(&take("verdict")?), take("value")?);
        let Some(values) = verdicts.get(&verdict) else {
            return Err(mistake(
                format!("no rubric gives a verdict `{verdict}`"),
                suggest(&verdict, verdicts.keys()),
            ));
        };
        let is_it = |known: &&String| plain(known) == plain(value.trim_end_matches(".0"));
        let Some(value) = values.iter().find(is_it).or(values.is_empty().then_some(&value)) else {
            return Err(mistake(
                format!("`{value}` is not a value of `{verdict}`"),
                suggest(&value, values),
            ));
        };
        let reviewer =
            format!("reviewer:{}", cells.remove("reviewer").as_deref().unwrap_or("unnamed"));
        let item = Item {
            instance_id: instance_id.clone(),
            verdict: Some(verdict.clone()),
            value: Some(value.clone()),
            reviewer: Some(reviewer),
            note: cells.remove("note"),
            ..Item::default()
        };
        if let Some((earlier, _)) =
            items.get(&item.subject()).filter(|(_, other)| other.value != item.value)
        {
            return Err(mistake(
                format!("line {earlier} gives `{verdict}` of {instance_id} another value"),
                "keep one of the two".into(),
            ));
        }
        items.insert(item.subject(), (line, item));
    }
    Ok(items.into_values().map(|(_, item)| item).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<Item>> {
        let verdicts =
            [("eligibility".to_owned(), vec!["clean".to_owned(), "new_feature".to_owned()])];
        let dir = tempfile::tempdir()?;
        std::fs::write(dir.path().join("c.csv"), text)?;
        read(&dir.path().join("c.csv"), verdicts.into())
    }

    #[test]
    fn a_spreadsheet_s_file_reads_like_a_clean_one() {
        let clean =
            parse("instance_id,verdict,value,note\na__1-2,eligibility,new_feature,\"x, y; z\"\n")
                .unwrap();
        assert_eq!(clean[0].value.as_deref(), Some("new_feature"));
        assert_eq!(clean[0].note.as_deref(), Some("x, y; z"));
        let saved = "sep=;\nReview;;\n\nNote;Instance ID ;Verdict;Value;\n;;;;\n\"x, y; z\"; a__1-2;Eligibility;New feature;";
        assert_eq!(parse(saved).unwrap(), clean);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (rows, message) in [
            ("\na,eligibilty,clean", "c.csv:3: no rubric gives a verdict `eligibilty`"),
            ("a,eligibility,good", "c.csv:2: `good` is not a value of `eligibility`"),
            ("a,decision,maybe", "c.csv:2: `maybe` is not a value of `decision`"),
            (
                "a,problem_statement,\"Add it\nb,decision,reject\nc,decision,accept",
                "c.csv:2: a quote opens here and is not closed",
            ),
            ("a,eligibility", "c.csv:2: `value` is empty"),
            (
                "a,eligibility,clean\na,eligibility,new_feature",
                "c.csv:3: line 2 gives `eligibility` of a another value",
            ),
        ] {
            let error =
                parse(&format!("instance_id,verdict,value\n{rows}")).unwrap_err().to_string();
            assert!(error.ends_with(message), "{error}");
        }
        assert!(
            parse("id,verdict,value")
                .unwrap_err()
                .to_string()
                .ends_with("one column `instance_id`")
        );
    }
}
