//! What people hand in: corrections to verdicts, and ported patches.
//!
//! Both are named once. Later runs read the same place again, and keep what they have if it is gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::batch::files;
use super::rubric::Rubric;
use crate::engine::csv_file::Record;
use crate::engine::error::{problem, suggest};
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::project::Project;
use crate::engine::table::Table;
use crate::engine::table::column::{self, Field};

const HEADER_HINT: &str =
    "the header is instance_id,verdict,value, and may go on with reviewer,note";
const MAX_PATCH_BYTES: u64 = 32 << 20;

pub fn corrections(settings: &Settings) -> Result<Box<dyn Source>> {
    supplied(settings, "corrections", Kind::Corrections)
}

pub fn patches(settings: &Settings) -> Result<Box<dyn Source>> {
    supplied(settings, "ports", Kind::Patches)
}

fn supplied(settings: &Settings, param: &str, kind: Kind) -> Result<Box<dyn Source>> {
    settings.parse::<NoKeys>()?;
    let named: String = settings.param(param)?;
    let named = (!named.is_empty()).then(|| settings.project.path(&named));
    Ok(Box::new(Supplied { kind, named, project: settings.project.clone() }))
}

enum Kind {
    Corrections,
    Patches,
}

struct Supplied {
    kind: Kind,
    named: Option<PathBuf>,
    project: Project,
}

/// A row of either table.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
struct Item {
    instance_id: String,
    verdict: Option<String>,
    value: Option<String>,
    reviewer: Option<String>,
    note: Option<String>,
    patch: Option<String>,
    origin: Option<String>,
    read_from: PathBuf,
}

impl Supplied {
    fn columns(&self) -> Vec<Field> {
        let own: &[&str] = match self.kind {
            Kind::Corrections => &["verdict", "value", "reviewer", "note"],
            Kind::Patches => &["patch", "origin"],
        };
        ["instance_id"]
            .iter()
            .chain(own)
            .chain(&["read_from"])
            .map(|name| column::text(name))
            .collect()
    }

    /// Every verdict that some rubric gives, with its values.
    fn verdicts(&self) -> BTreeMap<String, Vec<String>> {
        let mut verdicts: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for path in
            self.project.list("pipelines/rubrics").iter().filter(|path| path.ends_with(".md"))
        {
            // A rubric that a stage uses has been checked; any other file there is not our concern.
            for (name, kind) in
                Rubric::load(&self.project, path).into_iter().flat_map(|r| r.shape.fields)
            {
                verdicts.entry(name).or_default().extend(kind.choices());
            }
        }
        verdicts.retain(|_, values| !values.is_empty());
        verdicts
    }
}

impl Source for Supplied {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", self.columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn required(&self) -> Vec<String> {
        vec!["instance_id".to_owned()]
    }

    fn read(&self, input: &SourceInput, _context: &Context) -> Result<Vec<Table>> {
        let mut items: Vec<Item> =
            (input.previous)("")?.map(|old| old.rows()).transpose()?.unwrap_or_default();
        let last = items.first().map(|item| item.read_from.clone()).filter(|path| path.exists());
        if let Some(path) = self.named.clone().or(last) {
            items = match self.kind {
                Kind::Corrections => read_corrections(&path, &self.verdicts())?,
                Kind::Patches => read_patches(&path)?,
            };
            let absolute = std::path::absolute(&path)?;
            items.iter_mut().for_each(|item| item.read_from.clone_from(&absolute));
            let known: HashSet<&str> =
                input.rows.iter().filter_map(|row| row["instance_id"].as_str()).collect();
            let mut unknown =
                items.iter().filter(|item| !known.contains(item.instance_id.as_str()));
            if let Some(first) = unknown.next() {
                warn!(
                    "{}: `{}` is no chain of this run; {} such entries have no effect",
                    path.display(),
                    first.instance_id,
                    unknown.count() + 1
                );
            }
        }
        Ok(vec![Table::from_rows(self.columns(), &items)?])
    }

    fn is_cheap(&self) -> bool {
        true
    }
}

fn read_patches(folder: &Path) -> Result<Vec<Item>> {
    let mut items: Vec<Item> = Vec::new();
    for (name, path) in files(folder)? {
        let Some(id) = name.strip_suffix(".patch").or(name.strip_suffix(".diff")) else { continue };
        let refuse =
            |what: &str, hint: &str| Err(problem(format!("{}: {what}", path.display()), hint));
        if items.iter().any(|item| item.instance_id == id) {
            return refuse("a second patch for the same chain", "keep one of the two");
        }
        if path.metadata()?.len() > MAX_PATCH_BYTES {
            return refuse("larger than 32 MiB", "a port holds only the fix");
        }
        // Line ends stay as they are: in a patch they can be content.
        let patch = crate::engine::text::decode_strictly(
            &path.display().to_string(),
            &std::fs::read(&path)?,
        )?;
        if !patch.contains("@@ ") && !patch.contains("diff --git ") {
            return refuse(
                "not a unified diff",
                "write it with `git diff` in a checkout of PR1's head",
            );
        }
        let (instance_id, origin) = (id.to_owned(), Some("user".to_owned()));
        items.push(Item { instance_id, patch: Some(patch), origin, ..Item::default() });
    }
    Ok(items)
}

/// A name as a spreadsheet may have it: `Instance ID`, `New feature`, `TRUE`.
fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

fn read_corrections(path: &Path, verdicts: &BTreeMap<String, Vec<String>>) -> Result<Vec<Item>> {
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
    let mut items: BTreeMap<(String, String), (u64, Item)> = BTreeMap::new();
    for Record { line, cells } in file.records {
        let named = header.iter().map(String::as_str).zip(cells);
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
        let Some(value) =
            values.iter().find(|known| plain(known) == plain(value.trim_end_matches(".0")))
        else {
            return Err(mistake(
                format!("`{value}` is not a value of `{verdict}`"),
                suggest(&value, values),
            ));
        };
        let key = (instance_id.clone(), verdict.clone());
        if let Some((earlier, _)) =
            items.get(&key).filter(|(_, item)| item.value.as_ref() != Some(value))
        {
            return Err(mistake(
                format!("line {earlier} gives `{verdict}` of {instance_id} another value"),
                "keep one of the two".into(),
            ));
        }
        let reviewer =
            format!("reviewer:{}", cells.remove("reviewer").as_deref().unwrap_or("unnamed"));
        let (verdict, value, reviewer, note) =
            (Some(verdict), Some(value.clone()), Some(reviewer), cells.remove("note"));
        items.insert(
            key,
            (line, Item { instance_id, verdict, value, reviewer, note, ..Item::default() }),
        );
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
        read_corrections(&dir.path().join("c.csv"), &verdicts.into())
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
