//! Turns a row into text that fits a prompt, marking every cut.

use serde_json::Value;

use crate::engine::table::Row;

const FILE_HEADER: &str = "\ndiff --git ";
/// Less than this of one file's diff tells a reader nothing.
const SMALLEST_FILE_SHARE: usize = 800;
/// Room for the words that mark a cut.
const MARK_BYTES: usize = 60;

/// Lists and records become plain text, and the longest texts are cut until all fit in `bytes`.
/// Also gives the names of the columns that were cut.
pub fn fit(row: &Row, bytes: usize) -> (Row, Vec<String>) {
    let mut row: Row = row.iter().map(|(name, value)| (name.clone(), flatten(value))).collect();
    let share = fair_share(row.values().filter_map(Value::as_str).map(str::len), bytes);
    let mut truncated = Vec::new();
    for (name, value) in &mut row {
        if let Some(text) = value.as_str().filter(|text| text.len() > share) {
            *value = shorten(text, share).into();
            truncated.push(name.clone());
        }
    }
    (row, truncated)
}

fn flatten(value: &Value) -> Value {
    if value.is_array() || value.is_object() { as_text(value).into() } else { value.clone() }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            let gap = if items.iter().any(Value::is_object) { "\n\n" } else { "\n" };
            items.iter().map(as_text).collect::<Vec<_>>().join(gap)
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name, as_text(value)));
            let lines = fields.filter(|(_, text)| !text.is_empty()).map(|(name, text)| {
                format!("{name}:{}{text}", if text.contains('\n') { '\n' } else { ' ' })
            });
            lines.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

/// The largest size to which every length can be capped without the sum passing `total`.
fn fair_share(lengths: impl Iterator<Item = usize>, total: usize) -> usize {
    let mut lengths: Vec<usize> = lengths.collect();
    lengths.sort_unstable();
    let mut left = total;
    for (served, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - served);
        if length > share {
            return share;
        }
        left -= length;
    }
    usize::MAX
}

/// A diff shares its room between its files, so that one lock file cannot push out the rest.
fn shorten(text: &str, bytes: usize) -> String {
    let starts = text.match_indices(FILE_HEADER).map(|(at, _)| at + 1);
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    let files: Vec<&str> = bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect();
    let shown = &files[..files.len().min((bytes / SMALLEST_FILE_SHARE).max(1))];
    let share = fair_share(shown.iter().map(|file| file.len()), bytes.saturating_sub(MARK_BYTES));
    let mut short: String = shown.iter().map(|file| cut(file, share)).collect();
    if shown.len() < files.len() {
        short += &format!("[cut to fit: {} more files]\n", files.len() - shown.len());
    }
    short
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(bytes.saturating_sub(MARK_BYTES))];
    let whole_lines = start.rfind('\n').filter(|&end| end > start.len() / 2);
    let start = whole_lines.map_or(start, |end| &start[..end]);
    let lines = text[start.len()..].trim_start_matches('\n').lines().count();
    format!("{start}\n[cut to fit: {lines} more lines]\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_long_file_of_the_long_column_is_cut() {
        let lock = format!("diff --git a/lock b/lock\n{}", "+é pinned\n".repeat(5000));
        let fix = "diff --git a/fix.py b/fix.py\n+return 0\n";
        let row = json!({ "title": "Fix it", "patch": format!("{lock}{fix}"), "n": 3 });
        let (fitted, truncated) = fit(row.as_object().unwrap(), 3000);
        let patch = fitted["patch"].as_str().unwrap();
        assert_eq!(truncated, ["patch"]);
        assert_eq!((&fitted["title"], &fitted["n"]), (&row["title"], &row["n"]));
        assert!((2500..3000).contains(&patch.len()), "{}", patch.len());
        let missing = 5000 - patch.matches("pinned").count();
        assert!(patch.ends_with(&format!("pinned\n[cut to fit: {missing} more lines]\n{fix}")));
    }

    #[test]
    fn a_diff_of_very_many_files_still_fits() {
        let row = json!({ "patch": "diff --git a/f b/f\n+x\n".repeat(10_000) });
        let (fitted, _) = fit(row.as_object().unwrap(), 1600);
        assert!(fitted["patch"].as_str().unwrap().ends_with("+x\n[cut to fit: 9998 more files]\n"));
    }

    #[test]
    fn records_read_as_plain_text() {
        let row = json!({ "thread": [{ "by": "a", "url": null, "body": "x\ny" }, { "by": "b" }] });
        let (fitted, truncated) = fit(row.as_object().unwrap(), 100);
        assert_eq!(fitted["thread"], "by: a\nbody:\nx\ny\n\nby: b");
        assert!(truncated.is_empty());
    }
}
