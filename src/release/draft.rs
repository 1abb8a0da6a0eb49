//! What the next release would hold: the present sample, and the rows of the last release.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use tracing::warn;

use super::changes::{self, Change};
use super::recorded::{self, IMAGES, OWNER};
use super::{Listing, Release, audit, free_name};
use crate::engine::error::{problem, suggest, usage};
use crate::engine::pipeline::settings::Remembered;
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session, template};
use crate::engine::store::{Snapshot, Store, Transaction, diff};
use crate::engine::table::{Row, Table, text_of};
use crate::model::instance::{self, by_id};

const MOST_EDITS_NAMED: usize = 4;

#[derive(Default)]
pub struct Request<'a> {
    /// SQL over `instances` that limits the rows which come or change.
    pub condition: Option<&'a str>,
    pub drop: &'a [String],
    /// Keeps no row for having been in the last release.
    pub fresh: bool,
    /// The release to follow, in place of the newest.
    pub after: Option<&'a str>,
}

pub struct Draft {
    pub last: Option<Release>,
    pub rows: Table,
    pub changes: Vec<Change>,
    dropped: Vec<String>,
    /// Its table `instances` has the rows that are taken from the present sample.
    taken: Session,
}

/// A row of `queries/release/standing.sql`.
#[derive(Deserialize)]
struct Standing {
    instance_id: String,
    taken_from: Option<String>,
    reason: Option<String>,
    is_held: bool,
}

impl Draft {
    pub fn of(project: &Project, store: &Store, now: &Snapshot, request: &Request) -> Result<Self> {
        audit::check_finished(now)?;
        let last = match request.after {
            Some(name) => Some(Release::open(store, name)?),
            None => Release::last(store, now)?,
        };
        let followed = last.as_ref().map_or(Ok(Table::empty(instance::fields())), Release::rows)?;
        let merged = match request.after {
            Some(_) => Vec::new(),
            None => Release::merged_since(store, now, last.as_ref())?,
        };
        let earlier = with_rows_of(&followed, &merged)?;
        let mut session = Session::over(now)?;
        let condition = request.condition.unwrap_or("true");
        let query =
            format!("SELECT * FROM instances WHERE NOT empty(splits) AND (\n{condition}\n)");
        let present = session.query(&Query::new("--where", query))?;
        let fields = instance::fields_with(&[&present, &earlier]);
        let present = recorded::with_hashes(project, &present, fields.clone())?;
        let (new, old) = (by_id(&present)?, by_id(&earlier)?);

        if let Some(id) =
            request.drop.iter().find(|id| !new.contains_key(*id) && !old.contains_key(*id))
        {
            let message = format!("--drop {id}: neither in the sample nor in the last release");
            return Err(usage(message, suggest(id, new.keys().chain(old.keys()))));
        }
        let kept_out = last
            .iter()
            .chain(&merged)
            .filter(|_| !request.fresh)
            .flat_map(|last| &last.listing.dropped);
        let dropped: Vec<String> = kept_out.chain(request.drop).cloned().collect();

        let mut as_released = Session::over(now)?;
        as_released
            .add_table("instances", &Table::from_rows(fields.clone(), &earlier.rows::<Row>()?)?)?;
        let query = format!("SELECT instance_id FROM instances WHERE (\n{condition}\n)");
        session.add_table("matching", &as_released.query(&Query::new("--where", query))?)?;
        session.add_table("present", &present)?;
        session.add_table("last_release", &earlier)?;
        let variables = json!({"tables": Vec::from_iter(now.tables.keys()), "dropped": dropped, "fresh": request.fresh});
        let images = by_id(&recorded::read_or_empty(now, IMAGES, recorded::image_fields())?)?;
        let (mut rows, mut taken, mut reasons) =
            (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        let standings: Vec<Standing> =
            session.rows(&template::load(project, "queries/release/standing.sql", &variables)?)?;
        let held = standings.iter().filter(|standing| standing.is_held).count();
        if held > 0 {
            warn!(
                "{held} row(s) stay as a model judged them, since the last run had none. Edits and \
                 corrected labels reach them after `foresight run --model`."
            );
        }
        for Standing { instance_id: id, taken_from, reason, .. } in standings {
            match taken_from.as_deref() {
                Some("present") => {
                    taken.insert(id.clone());
                    rows.extend(new.get(&id).map(|row| (id.clone(), row.clone())));
                }
                Some(_) => rows.extend(
                    old.get(&id)
                        .map(|row| (id.clone(), carried(row, reason.as_deref(), images.get(&id)))),
                ),
                None => {}
            }
            reasons.extend(reason.map(|reason| (id, reason)));
        }
        if rows.is_empty() {
            let hint = match request.condition {
                Some(_) => "loosen --where",
                None => "`foresight sql --named funnel` says where they went",
            };
            return Err(problem("there is nothing to export: no chain is in the sample", hint));
        }
        let mut changes = changes::between(&by_id(&followed)?, &rows);
        let edits = last.as_ref().map(|last| edits_since(store, last, now)).transpose()?;
        for change in &mut changes {
            let edits = edits.as_ref().filter(|_| change.change == "changed");
            change.why = reasons.get(&change.instance_id).or(edits).cloned().or(change.why.take());
        }
        // From the table, so that the audits see an id that two rows have.
        let taken: Vec<Row> = present
            .rows::<Row>()?
            .into_iter()
            .filter(|row| taken.contains(text_of(row, "instance_id")))
            .collect();
        session.add_table("instances", &Table::from_rows(fields.clone(), &taken)?)?;
        let rows = Table::from_rows(fields, &Vec::from_iter(rows.into_values()))?;
        Ok(Self { last, rows, changes, dropped, taken: session })
    }

    /// Fails if a row that the present sample gives may not be published.
    pub fn audit(&mut self, project: &Project) -> Result<()> {
        audit::check_rows(project, &mut self.taken)
    }

    /// Without a `name`, the release is numbered after the `command` that makes it.
    pub fn freeze(
        self,
        transaction: &mut Transaction,
        project: &Project,
        command: &str,
        name: Option<&str>,
    ) -> Result<Release> {
        let numbered = (1..).map(|number| format!("{command}-{number}"));
        let name = name.map_or_else(
            || free_name(transaction.snapshot(), numbered),
            |name| Ok(name.to_owned()),
        )?;
        let previous = self.last.map(|last| last.listing.name);
        let mut all: Vec<Change> = transaction.snapshot().rows(changes::TABLE)?;
        let news = self.changes.into_iter().filter(|_| previous.is_some());
        all.extend(news.map(|change| Change { release: name.clone(), ..change }));
        transaction.put(changes::TABLE, OWNER, &Table::from_rows(changes::fields(), &all)?)?;
        let listing = Listing {
            name,
            command: command.to_owned(),
            previous,
            dropped: self.dropped,
            ..Listing::default()
        };
        Release::freeze(transaction, project, listing, &self.rows)
    }
}

/// `rows`, and those of the `others` that it lacks.
fn with_rows_of(rows: &Table, others: &[Release]) -> Result<Table> {
    if others.is_empty() {
        return Ok(rows.clone());
    }
    let theirs = others.iter().map(Release::rows).collect::<Result<Vec<_>>>()?;
    let (tables, mut all) = (Vec::from_iter(theirs.iter().chain([rows])), BTreeMap::new());
    for table in &tables {
        all.extend(by_id(table)?);
    }
    Table::from_rows(instance::fields_with(&tables), &Vec::from_iter(all.into_values()))
}

/// What has changed behind `instances` since `last` was made.
fn edits_since(store: &Store, last: &Release, now: &Snapshot) -> Result<String> {
    let then = last.listing.snapshot(store)?;
    let settings = Remembered::of(now)?.differences(&Remembered::of(&then)?);
    let mut edits: Vec<String> =
        settings.iter().map(|name| format!("the setting `{name}` changed")).collect();
    edits.extend(diff::why(&then, now, "instances"));
    let more = edits.len().saturating_sub(MOST_EDITS_NAMED);
    edits.truncate(MOST_EDITS_NAMED);
    edits.extend((more > 0).then(|| format!("and {more} more")));
    Ok(edits.join("; "))
}

/// A row of the last release, with the `reason` for which it is now excluded, and any images since.
fn carried(row: &Row, reason: Option<&str>, images: Option<&Row>) -> Row {
    let mut row = row.clone();
    if let Some(reason) = reason.filter(|_| row["gradeable"] == true) {
        let failed = ["gradeable", "fully_gradeable", "in_sample", "verified"];
        row.extend(failed.map(|column| (column.to_owned(), false.into())));
        row.extend([
            ("excluded".to_owned(), true.into()),
            ("exclusion_reason".to_owned(), reason.into()),
        ]);
    }
    if let Some(images) = images
        .filter(|images| recorded::BUILT_FROM.iter().all(|column| images[*column] == row[*column]))
    {
        row.extend(
            recorded::IMAGE_COLUMNS.map(|column| (column.to_owned(), images[column].clone())),
        );
    }
    row
}
