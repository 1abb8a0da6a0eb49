//! Reads delimited text as spreadsheets and people write it: any common separator, a `sep=` line,
//! titles above the header, padding, and empty rows and columns.

use std::path::Path;

use anyhow::Result;

use super::error::problem;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// As DuckDB names it.
const ROW_LABELS: &str = "column0";

pub struct CsvFile {
    pub separator: u8,
    pub header: Vec<String>,
    pub records: Vec<Record>,
}

pub struct Record {
    pub line: u64,
    /// Trimmed, and as many as the header has names.
    pub cells: Vec<String>,
}

pub fn read(path: &Path) -> Result<CsvFile> {
    parse(&path.display().to_string(), &super::text::read(path)?)
}

pub fn parse(name: &str, text: &str) -> Result<CsvFile> {
    let first_line = text.lines().next().unwrap_or_default().trim_matches('"');
    let declared = first_line.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let candidates = declared.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let split_by = |separator| {
        let mut records = split(text, separator);
        records.retain(|record| declared.is_none() || record.line > 1);
        records.retain(|record| !matches!(&record.cells[..], [fence] if fence.starts_with("```")));
        (separator, records)
    };
    // The right separator gives the most rows of one width; on a tie the earlier one wins.
    let (separator, mut records) = candidates
        .into_iter()
        .rev()
        .map(split_by)
        .max_by_key(|(_, records)| {
            let (width, count) = usual_width(records);
            let starts_so = records.first().is_some_and(|first| first.cells.len() == width);
            if width > 1 {
                (starts_so && count == records.len(), count, width)
            } else {
                (false, 0, 0)
            }
        })
        .unwrap_or_default();

    if let Some(line) = open_quote(text, separator as char) {
        return Err(problem(
            format!("{name}:{line}: a quote opens here and is not closed"),
            "close it, and write a quote within a value twice",
        ));
    }

    let (width, _) = usual_width(&records);
    let filled = |record: &Record| record.cells.iter().filter(|cell| !cell.is_empty()).count();
    let widest = records.iter().map(filled).max().unwrap_or(0).min(width);
    // Pandas and R write their row labels as a first column with no name.
    let is_labelled = |at: usize| {
        let (header, rows) = (&records[at].cells, &records[at + 1..]);
        header[0].is_empty()
            && filled(&records[at]) + 1 == widest
            && !rows.is_empty()
            && rows.iter().all(|row| !row.cells[0].is_empty() || row.cells == *header)
    };
    let is_header = |&at: &usize| filled(&records[at]) * 2 > widest || is_labelled(at);
    let Some(start) = (0..records.len()).find(is_header) else {
        return Err(problem(
            format!("{name}: the file is empty"),
            "start it with a row of column names",
        ));
    };
    let has_labels = is_labelled(start);
    let mut records = records.split_off(start);
    let Record { line, cells: mut names } = records.remove(0);
    if has_labels {
        records.retain(|record| record.cells != names);
        names[0] = ROW_LABELS.to_owned();
    }
    let is_named = |at: usize| names.get(at).is_some_and(|name| !name.is_empty());
    for record in &mut records {
        if let Some(at) =
            (0..record.cells.len()).find(|&at| !is_named(at) && !record.cells[at].is_empty())
        {
            return Err(problem(
                format!("{name}:{}: a value in column {}, which has no name", record.line, at + 1),
                format!(
                    "name the column on line {line}, or quote values that hold `{}`",
                    separator as char
                ),
            ));
        }
        record.cells.resize(names.len(), String::new());
        let cells = std::mem::take(&mut record.cells).into_iter().enumerate();
        record.cells = cells.filter(|(at, _)| is_named(*at)).map(|(_, cell)| cell).collect();
    }
    let header: Vec<String> = names.iter().filter(|name| !name.is_empty()).cloned().collect();
    if let Some((_, twice)) =
        header.iter().enumerate().find(|(at, name)| header[..*at].contains(name))
    {
        return Err(problem(
            format!("{name}:{line}: two columns are named `{twice}`"),
            "rename one",
        ));
    }
    // Files joined end to end repeat their header.
    records.retain(|record| record.cells != header);
    Ok(CsvFile { separator, header, records })
}

fn split(text: &str, separator: u8) -> Vec<Record> {
    let text = unpad_quotes(text, separator as char);
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    let records = reader.records().flatten().map(|record| {
        // The reader's position is before any blank lines that it skipped.
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line(), at.byte() as usize));
        let skipped = text.as_bytes()[byte..].iter().take_while(|&&b| b == b'\n').count() as u64;
        Record {
            line: line + skipped,
            cells: record.iter().map(|cell| cell.trim().to_owned()).collect(),
        }
    });
    records.filter(|record| record.cells.iter().any(|cell| !cell.is_empty())).collect()
}

/// The line of a quote that swallows the rows after it: one that runs to the end of the text, or past
/// its line to a quote that cannot be its end.
fn open_quote(text: &str, separator: char) -> Option<usize> {
    let (mut line, mut opened, mut at_start) = (1, None, true);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, opened) {
            ('"', None) if at_start => opened = Some(line),
            ('"', Some(start)) if chars.next_if_eq(&'"').is_none() => {
                let mut rest = chars.clone().skip_while(|&next| next == ' ');
                if start < line && rest.next().is_some_and(|next| next != separator && next != '\n')
                {
                    return opened;
                }
                opened = None;
            }
            _ => {}
        }
        line += usize::from(c == '\n');
        at_start = c == separator || c == '\n' || at_start && c == ' ';
    }
    opened
}

/// Drops the spaces in `a, "b"`, after which a quote would count as text.
fn unpad_quotes(text: &str, separator: char) -> String {
    let (mut out, mut is_quoted, mut at_start, mut just_closed) =
        (String::new(), false, true, false);
    for c in text.chars() {
        if at_start && c == ' ' {
            continue;
        }
        let closes = is_quoted && c == '"';
        is_quoted = if is_quoted { !closes } else { c == '"' && (at_start || just_closed) };
        (just_closed, at_start) = (closes, !is_quoted && (c == separator || c == '\n'));
        out.push(c);
    }
    out
}

/// The commonest number of cells in a row, and how many rows have it.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let mut counts = std::collections::BTreeMap::new();
    for record in records {
        *counts.entry(record.cells.len()).or_insert(0) += 1;
    }
    counts
        .into_iter()
        .max_by_key(|&(width, count)| (width > 1 && count > 1, count, width))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rows(text: &str) -> Vec<Vec<String>> {
        let file = parse("f.csv", text).unwrap();
        [file.header].into_iter().chain(file.records.into_iter().map(|r| r.cells)).collect()
    }

    #[test]
    fn saved_forms_give_the_same_rows() {
        for text in [
            "```csv\nid,note\n1,\"a, b\"\n2,\n```\n",
            "id, note\n1,\"a, b\"\n2,\n",
            "id;note\n1;a, b\n2;\n",
            "sep=;\nid;note\n1;a, b\n2\n",
            "My review\n\nid\tnote\n1\ta, b\n\t\n2\t",
            "My review,,\n,id,note,\n,1,\"a, b\",\n,2,,\n",
            "id, note\n1, \"a, b\"\nid,note\n2, \n",
        ] {
            assert_eq!(rows(text), [["id", "note"], ["1", "a, b"], ["2", ""]], "{text:?}");
        }
    }

    #[test]
    fn a_stray_value_is_refused_with_its_line() {
        let error = parse("f.csv", "id,note\n1,a\n\n2,b,c\n3,d\n").err().unwrap();
        assert_eq!(error.to_string(), "f.csv:4: a value in column 3, which has no name");
    }

    #[test]
    fn a_quote_that_swallows_rows_is_refused_with_its_line() {
        for text in ["id,note\n1,a\n2,\"b\n3,c\n", "id,note\n1,a\n2,\"b\n3,\"c\"\n4,d\n"] {
            let error = parse("f.csv", text).err().unwrap();
            assert_eq!(error.to_string(), "f.csv:3: a quote opens here and is not closed");
        }
    }

    #[test]
    fn row_labels_without_a_name_are_a_column() {
        assert_eq!(rows(",n\n0,5\n1,6\n"), [["column0", "n"], ["0", "5"], ["1", "6"]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn written_cells_come_back(
            cells in prop::collection::vec(["x([,;\"\n\t a]{0,6}y)?"; 3], 1..5),
            separator in prop::sample::select(SEPARATORS.to_vec()),
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
            writer.write_record(["a", "b", "c"]).unwrap();
            cells.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            prop_assert_eq!(&rows(&text)[1..], cells);
        }
    }

    #[test]
    fn fuzzed_text_gives_rows_as_wide_as_their_header() {
        let seeds = [
            "id,note\n1, \"a,\"\"b\"\"\nc\"\n\n2,é\n",
            "sep=;\nTitle\n;id;note;\n;1;x;\n",
            "a\tb\n1\t2",
        ];
        crate::engine::fuzz::run(&seeds, |text| {
            let text = crate::engine::text::normalise(text);
            let Ok(file) = parse("f", &text) else { return };
            for record in file.records {
                assert_eq!(record.cells.len(), file.header.len());
                assert!((2..=text.lines().count() as u64).contains(&record.line));
            }
        });
    }
}
