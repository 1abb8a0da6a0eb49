//! A release out of the store: datasets, the Hub, Harbor tasks, images and the HTML report.

mod card;
pub mod dataset;
pub mod harbor;
mod image;
pub mod images;
pub mod publish;
pub mod report;
mod templates;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::engine::error::problem;
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session, template};
use crate::engine::store::{Snapshot, files};
use crate::engine::table::{Row, Table};
use crate::release::{Listing, Release};

/// The rows of a release that an export holds.
pub struct Selection {
    project: Project,
    release: Listing,
    is_whole: bool,
    snapshot: Snapshot,
    /// Its table `instances` holds only the chosen rows.
    session: Session,
}

impl Selection {
    /// `condition` is SQL over `instances` that leaves rows out. `now` says where the clones are.
    pub fn of(
        project: Project,
        release: Release,
        now: &Snapshot,
        condition: Option<&str>,
    ) -> Result<Self> {
        let mut session = Session::over(&release.snapshot)?;
        session.add_table("instances", &release.rows_here(now)?)?;
        let query = format!("SELECT * FROM instances WHERE (\n{}\n)", condition.unwrap_or("true"));
        let chosen = session.query(&Query::new("--where", query))?;
        if chosen.is_empty() {
            return Err(problem(
                "there is nothing to export: no row meets the condition",
                "loosen --where",
            ));
        }
        session.add_table("instances", &chosen)?;
        let Release { listing, snapshot } = release;
        Ok(Self {
            project,
            is_whole: chosen.len() == listing.instances,
            release: listing,
            snapshot,
            session,
        })
    }

    /// Runs the project's query file `path` on the chosen rows.
    fn query(&self, path: &str, variables: &impl Serialize) -> Result<Table> {
        self.session.query(&template::load(&self.project, path, variables)?)
    }
}

/// Replaces the file in one step, creating its folders.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = files::replace(&std::path::absolute(path)?, bytes);
    written.map_err(|error| problem(format!("{error:#}"), "name a place you can write to"))
}

/// Those `columns` that the row has.
fn subset(row: &Row, columns: &[&str]) -> serde_json::Value {
    columns.iter().filter_map(|&column| Some((column, row.get(column)?.clone()))).collect()
}
