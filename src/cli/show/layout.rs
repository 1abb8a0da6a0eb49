//! Values as plain text under headings.

use serde_json::Value;

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::Number(number) if number.is_f64() => {
            format!("{:.2}", number.as_f64().unwrap_or_default())
        }
        other => other.to_string(),
    }
}

/// The named columns that have a value, one to a line.
pub fn fields(row: &Value, names: &[&str]) -> Vec<Vec<String>> {
    let lines = names.iter().map(|name| vec![(*name).to_owned(), text(&row[name])]);
    lines.filter(|line| !line[1].is_empty()).collect()
}

/// Aligned columns under a heading; nothing if there are no lines. A cell keeps its first line.
pub fn section(heading: &str, lines: &[Vec<String>]) -> String {
    let Some(first) = lines.first() else { return String::new() };
    let cell =
        |line: &[String], column: usize| line[column].lines().next().unwrap_or("").to_owned();
    let width = |column| {
        lines.iter().map(|line| cell(line, column).chars().count()).max().unwrap_or(0).min(60)
    };
    let widths: Vec<usize> = (0..first.len()).map(width).collect();
    let mut shown = format!("\n{heading}\n");
    for line in lines {
        let cells = widths
            .iter()
            .enumerate()
            .map(|(column, width)| format!("  {:width$}", cell(line, column)));
        shown += cells.collect::<String>().trim_end();
        shown.push('\n');
    }
    shown
}

/// A text of many lines under a heading, cut after `most` of them; nothing if it is empty.
pub fn passage(heading: &str, body: &str, most: usize) -> String {
    let lines =
        body.lines().take(most).map(|line| format!("  {line}").trim_end().to_owned() + "\n");
    let rest = body.lines().count().checked_sub(most).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| format!("  {rest} more line(s) with --all\n"));
    match body.trim().is_empty() {
        true => String::new(),
        false => format!("\n{heading}\n{}", lines.chain(rest).collect::<String>()),
    }
}

/// The last `most` lines of a text, which may itself have lost its start.
pub fn ending(heading: &str, body: &str, most: usize, is_cut: bool) -> String {
    let skipped = body.lines().count().saturating_sub(most);
    let note = (is_cut || skipped > 0).then_some("(its start is shown with --all)");
    let lines = Vec::from_iter(note.into_iter().chain(body.lines().skip(skipped)));
    passage(heading, &lines.join("\n"), usize::MAX)
}
