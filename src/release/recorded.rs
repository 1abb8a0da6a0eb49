//! What commands record in the store, and how it reaches `instances`.
//!
//! A pipeline's own tables can be pruned, and imported rows cannot be made again.
//! So commands own the originals, and the `recorded` source hands the funnel copies.

use anyhow::Result;
use serde_json::json;

use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::project::Project;
use crate::engine::sql::{Session, template};
use crate::engine::store::{Entry, Snapshot, Store, Transaction};
use crate::engine::table::column::{Field, boolean, float, int, text, text_list};
use crate::engine::table::{Row, Table};
use crate::model::instance as columns;

pub const IMPORTED: &str = "imported";
pub const IMAGES: &str = "images";
/// The tables that hold the rows of `instances` in each split.
pub const SPLITS: [&str; 2] = ["test", "verified"];
/// `imported`, with what checking its rows found.
pub const CHECKED: &str = "checked_imports";
/// Owns the tables that no pipeline may drop.
pub const OWNER: &str = "commands";

/// The columns of `images` that go into `instances`, and those that must match for them to do so.
pub const IMAGE_COLUMNS: [&str; 5] =
    ["docker_image", "image_tier", "env_image_pr1", "env_image_pr2", "run_helper"];
pub const BUILT_FROM: [&str; 3] = ["base_commit", "pr1_environment", "pr2_environment"];

pub fn image_fields() -> Vec<Field> {
    let names =
        ["instance_id"].into_iter().chain(IMAGE_COLUMNS).chain(["base_image"]).chain(BUILT_FROM);
    names.map(text).chain([boolean("pushed")]).collect()
}

fn curation_fields() -> Vec<Field> {
    let texts = [
        "instance_id",
        "decision",
        "problem_statement",
        "pr2_problem_statement",
        "statement_writer",
    ];
    texts.map(text).into_iter().chain(["dropped_tests", "reviewers"].map(text_list)).collect()
}

const TRIALS: &str = "instance_trials";

fn trial_fields() -> Vec<Field> {
    let mut fields = Vec::from(["instance_id", "instance_hash"].map(text));
    fields.extend(["witnessed", "fails_when_told"].map(boolean));
    fields.extend([int("blind_attempts"), float("miss_rate")]);
    fields
}

/// What the store's results show of each instance.
fn trials(project: &Project, snapshot: &Snapshot) -> Result<Table> {
    let rows: Vec<Row> = match snapshot.has("results") && snapshot.has("runs") {
        true => Session::over(snapshot)?.rows(&template::load(
            project,
            "queries/eval/trials.sql",
            &json!({}),
        )?)?,
        false => Vec::new(),
    };
    Table::from_rows(trial_fields(), &rows)
}

/// Brings `instances` up to date with the store's results, if those show anything new.
pub fn refresh_trials(project: &Project, transaction: &mut Transaction) -> Result<()> {
    let snapshot = transaction.snapshot();
    let is_current = snapshot.rows::<Row>(TRIALS)? == trials(project, snapshot)?.rows::<Row>()?;
    if is_current { Ok(()) } else { refresh_instances(project, transaction) }
}

pub struct Recorded(Project);

impl Recorded {
    pub fn create(settings: &Settings) -> Result<Box<dyn Source>> {
        settings.parse::<NoKeys>()?;
        Ok(Box::new(Self(settings.project.clone())))
    }

    fn copies(&self, snapshot: &Snapshot) -> Result<Vec<Table>> {
        let is_checked = snapshot.has(CHECKED) && !snapshot.stale().contains_key(CHECKED);
        let originals = [if is_checked { CHECKED } else { IMPORTED }, "exclusions", IMAGES];
        let copy = |(original, (_, fields))| read_or_empty(snapshot, original, fields);
        let copies = originals.into_iter().zip(self.tables()).map(copy);
        copies.chain([trials(&self.0, snapshot)]).collect()
    }
}

impl Source for Recorded {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![
            ("imported_instances", columns::fields()),
            ("excluded_instances", ["instance_id", "reason", "detail"].map(text).into()),
            ("instance_images", image_fields()),
            (TRIALS, trial_fields()),
        ]
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn is_cheap(&self) -> bool {
        true
    }

    fn read(&self, _input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        self.copies(&Store::open(&context.store_dir)?.latest()?)
    }
}

/// The table in exactly `fields`, whichever version of the program wrote it.
pub fn read_or_empty(snapshot: &Snapshot, name: &str, fields: Vec<Field>) -> Result<Table> {
    if !snapshot.has(name) {
        return Ok(Table::empty(fields));
    }
    let table = snapshot.read(name)?;
    if table.schema.fields().iter().map(AsRef::as_ref).eq(&fields) {
        return Ok(table);
    }
    Table::from_rows(fields, &table.rows::<Row>()?)
}

/// Brings `instances` and its splits up to date with what commands have recorded, without running the funnel.
pub fn refresh_instances(project: &Project, transaction: &mut Transaction) -> Result<()> {
    let before = transaction.snapshot().clone();
    let entry = |name: &str| {
        let new = || Entry { owner: OWNER.to_owned(), ..Entry::default() };
        before.tables.get(name).cloned().unwrap_or_else(new)
    };
    let recorded = Recorded(project.clone());
    for ((name, _), table) in recorded.tables().into_iter().zip(recorded.copies(&before)?) {
        transaction.put_with(name, &table, entry(name))?;
    }
    let of_funnel = [
        ("mined_instances", columns::fields()),
        ("rejections", ["instance_id", "reason"].map(text).into()),
        ("curation", curation_fields()),
    ];
    for (name, fields) in of_funnel.into_iter().filter(|(name, _)| !before.has(name)) {
        transaction.put(name, OWNER, &Table::empty(fields))?;
    }

    let splits = SPLITS.map(|split| (split, format!("queries/views/{split}.sql")));
    let instances = ("instances", "queries/stages/instances.sql".to_owned());
    for (table, path) in [instances].into_iter().chain(splits) {
        let snapshot = transaction.snapshot();
        let session = Session::over(snapshot)?;
        let query = template::load(project, &path, &json!({}))?;
        let checksum =
            |name: String| Some((name.clone(), snapshot.tables.get(&name)?.checksum.clone()));
        let inputs = session.tables_read(&query)?.into_iter().filter_map(checksum).collect();
        transaction.put_with(table, &session.query(&query)?, Entry { inputs, ..entry(table) })?;
    }
    Ok(())
}

/// `instances` in exactly `fields`, each with the hash of what it now holds.
pub fn with_hashes(project: &Project, instances: &Table, fields: Vec<Field>) -> Result<Table> {
    let mut session = Session::new();
    session.add_table("instances", &Table::from_rows(fields, &instances.rows::<Row>()?)?)?;
    session.query(&template::load(project, "queries/release/hashed.sql", &json!({}))?)
}
