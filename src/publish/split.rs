//! The rows that are about to leave the store, in whatever form, once they have passed the audits.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::recorded::{self, EXPORTED, OWNER};
use super::{audit, columns};
use crate::error::problem;
use crate::project::Project;
use crate::sql::{Query, Session, template};
use crate::store::{Snapshot, Store};
use crate::table::{Row, Table};

pub struct Splits {
    pub(super) project: Project,
    snapshot: Snapshot,
    /// Its table `instances` holds only the chosen rows.
    pub session: Session,
    instances: Table,
}

impl Splits {
    /// `condition` is SQL over `instances` that leaves rows out.
    pub fn audited(project: &Project, store: &Store, condition: Option<&str>) -> Result<Self> {
        let snapshot = store.latest_with_tables()?;
        audit::check_finished(&snapshot)?;
        let mut session = Session::over(&snapshot)?;
        let text = format!(
            "SELECT * FROM instances WHERE NOT empty(splits) AND (\n{}\n)",
            condition.unwrap_or("true")
        );
        let instances = session.query(&Query::new("--where", text))?;
        if instances.is_empty() {
            return Err(problem(
                "there is nothing to export: no chain is in the sample",
                match condition {
                    Some(_) => "loosen --where",
                    None => "`foresight sql -f queries/reports/funnel.sql` says where they went",
                },
            ));
        }
        session.add_table("instances", &instances)?;
        audit::check_rows(project, &mut session)?;
        Ok(Self { project: project.clone(), snapshot, session, instances })
    }

    /// Runs the project's query file `path` on the chosen rows.
    pub fn query(&self, path: &str, variables: &impl Serialize) -> Result<Table> {
        self.session.query(&template::load(&self.project, path, variables)?)
    }

    /// Runs `deliver`, then remembers the rows, so that later exports keep them. A store that
    /// cannot be written fails first.
    pub fn record_after<T>(&self, store: &Store, deliver: impl FnOnce() -> Result<T>) -> Result<T> {
        let rows = Table::from_rows(columns::fields(), &self.instances.rows::<Row>()?)?;
        let mut rows = by_id(&rows)?;
        // The store keeps those in any case.
        rows.retain(|_, row| row["imported"] != true);
        let earlier = |snapshot: &Snapshot| {
            by_id(&recorded::read_or_empty(snapshot, EXPORTED, columns::fields())?)
        };
        let known = earlier(&self.snapshot)?;
        if rows.iter().all(|(id, row)| known.get(id) == Some(row)) {
            return deliver();
        }
        let mut transaction = store.begin()?;
        let mut all = earlier(transaction.snapshot())?;
        all.extend(rows);
        let all: Vec<Row> = all.into_values().collect();
        transaction.put(EXPORTED, OWNER, &Table::from_rows(columns::fields(), &all)?)?;
        recorded::refresh_instances(&self.project, &mut transaction)?;
        let delivered = deliver()?;
        transaction.commit("export")?;
        Ok(delivered)
    }
}

pub fn by_id(table: &Table) -> Result<BTreeMap<String, Row>> {
    let keyed = |row: Row| (super::text_of(&row, "instance_id").to_owned(), row);
    Ok(table.rows()?.into_iter().map(keyed).collect())
}
