//! What people hand in: corrections to verdicts, and ported patches.
//!
//! Both are named once. Later runs read the same place again, and keep what they have if it is gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::batch::files;
use super::corrections::{self, DROP_TEST};
use super::rubric::Rubric;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::project::Project;
use crate::engine::sql::output::cells;
use crate::engine::store::parquet;
use crate::engine::table::Table;
use crate::engine::table::column::{self, Field};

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
    let is_replaced =
        settings.param::<Vec<String>>("replaced")?.contains(&format!("params.{param}"));
    Ok(Box::new(Supplied { kind, named, is_replaced, project: settings.project.clone() }))
}

enum Kind {
    Corrections,
    Patches,
}

struct Supplied {
    kind: Kind,
    named: Option<PathBuf>,
    /// The command line has named another place, or none.
    is_replaced: bool,
    project: Project,
}

/// A row of either table.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Item {
    pub instance_id: String,
    pub verdict: Option<String>,
    pub value: Option<String>,
    pub reviewer: Option<String>,
    pub note: Option<String>,
    pub patch: Option<String>,
    pub origin: Option<String>,
    /// Empty for one that came with another store.
    pub read_from: PathBuf,
}

impl Item {
    /// What it rules on. No two rows have the same.
    pub fn subject(&self) -> [String; 3] {
        let test = self.value.clone().filter(|_| self.verdict.as_deref() == Some(DROP_TEST));
        [Some(self.instance_id.clone()), self.verdict.clone(), test].map(Option::unwrap_or_default)
    }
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
        let mut items: Vec<Item> = input.previous()?;
        items.retain(|_| !self.is_replaced || self.named.is_some());
        let last = items.iter().map(|item| item.read_from.clone()).find(|path| path.exists());
        if let Some(path) = self.named.clone().or(last) {
            let mut read = match self.kind {
                Kind::Corrections => corrections::read(&path, self.verdicts())?,
                Kind::Patches => read_patches(&path)?,
            };
            let absolute = std::path::absolute(&path)?;
            read.iter_mut().for_each(|item| item.read_from.clone_from(&absolute));
            warn_of_unknown(&read, &path, input)?;

            let subjects: BTreeSet<_> = read.iter().map(Item::subject).collect();
            items.retain(|old| old.read_from != absolute && !subjects.contains(&old.subject()));
            // A file stands for all that the store has, unless it is only being read again.
            let is_of_another_file = |item: &Item| item.read_from != Path::new("");
            if items.iter().any(|item| self.is_replaced || is_of_another_file(item)) {
                let (count, first) = (items.len(), &items[0].instance_id);
                warn!(
                    "{} replaces {count} earlier entries that it lacks, such as one for {first}",
                    path.display()
                );
                items.clear();
            }
            items.extend(read);
            items.sort_by_cached_key(Item::subject);
        }
        Ok(vec![Table::from_rows(self.columns(), &items)?])
    }

    fn is_cheap(&self) -> bool {
        true
    }
}

fn warn_of_unknown(items: &[Item], path: &Path, input: &SourceInput) -> Result<()> {
    let given = input.rows.iter().filter_map(|row| row["instance_id"].as_str());
    let mut known: HashSet<String> = given.map(str::to_owned).collect();
    // Chains that were bisected or imported are no candidates.
    for table in
        ["executable", "instances"].into_iter().filter(|name| input.snapshot.is_whole(name))
    {
        let ids = parquet::read_column(&input.snapshot.path(table)?, "instance_id")?;
        known.extend(cells(&ids)?.concat());
    }
    let mut unknown = items.iter().filter(|item| !known.contains(&item.instance_id));
    if let Some(Item { instance_id: first, .. }) = unknown.next() {
        let (path, count) = (path.display(), unknown.count() + 1);
        warn!("{path}: `{first}` is no chain of this run; {count} such entries have no effect");
    }
    Ok(())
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
