//! An analyst's view of a snapshot: its tables, the project's views, and outside files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use datafusion::arrow::datatypes::SchemaRef;
use regex::Regex;
use tracing::{info, warn};

use super::dictionary::Dictionary;
use super::{Query, Session, identifier, outside, template};
use crate::engine::project::Project;
use crate::engine::store::Snapshot;
use crate::engine::table::{Row, Table};

pub struct Workbench {
    project: Project,
    snapshot: Snapshot,
    session: Session,
    /// The file of each view in `queries/views`. A view is run when a query first names it, unless
    /// the store has it as a table that is up to date.
    views: BTreeMap<String, String>,
    loaded: BTreeSet<String>,
}

impl Workbench {
    pub fn new(project: Project, snapshot: Snapshot) -> Result<Self> {
        let named = |path: String| {
            let name = path.strip_prefix("queries/views/")?.strip_suffix(".sql")?.to_owned();
            (!snapshot.has(&name) || snapshot.stale().contains_key(&*name)).then_some((name, path))
        };
        let views = project.list("queries/views").into_iter().filter_map(named).collect();
        Ok(Self {
            session: Session::over(&snapshot)?,
            project,
            snapshot,
            views,
            loaded: BTreeSet::new(),
        })
    }

    pub fn add_file(&mut self, name: &str, path: &Path) -> Result<()> {
        self.loaded.insert(name.to_owned());
        outside::add(&mut self.session, name, path)
    }

    /// Besides SQL, answers `SHOW [ALL] TABLES` and `DESCRIBE table` with descriptions.
    pub fn run(&mut self, query: &Query) -> Result<Table> {
        static ABOUT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i)^\s*(?:show\s+(?:all\s+)?tables|describe\s+"?(\w+)"?)\s*;?\s*$"#)
                .expect("a valid pattern")
        });
        match ABOUT.captures(&query.text).map(|found| found.get(1)) {
            Some(None) => {
                let rows = |name: &str| self.snapshot.tables.get(name).map(|entry| entry.rows);
                let (dictionary, mut names) =
                    (Dictionary::load(&self.project)?, self.table_names());
                if !query.text.to_lowercase().contains("all") {
                    let all = names.len();
                    names.retain(|name| dictionary.describes(name) || !self.snapshot.has(name));
                    if names.len() < all {
                        info!(
                            "SHOW ALL TABLES also lists the {} working tables.",
                            all - names.len()
                        );
                    }
                }
                dictionary.tables(names.iter().map(|name| (name.as_str(), rows(name))))
            }
            Some(Some(table)) => {
                let schema = self.columns(table.as_str())?;
                Dictionary::load(&self.project)?.columns(table.as_str(), &schema)
            }
            None => {
                self.load_what_is_read(query)?;
                self.session.query(query)
            }
        }
    }

    pub fn table_names(&self) -> BTreeSet<String> {
        self.snapshot.tables.keys().chain(self.views.keys()).chain(&self.loaded).cloned().collect()
    }

    /// The names of the stored tables' columns, for completion.
    pub fn column_names(&self) -> BTreeSet<String> {
        let schema = |table: &String| {
            crate::engine::store::parquet::schema(&self.snapshot.path(table).ok()?).ok()
        };
        let schemas: Vec<SchemaRef> = self.snapshot.tables.keys().filter_map(schema).collect();
        schemas
            .iter()
            .flat_map(|schema| schema.fields().iter().map(|field| field.name().clone()))
            .collect()
    }

    fn columns(&mut self, table: &str) -> Result<SchemaRef> {
        let query = Query::new("query", format!("SELECT * FROM {}", identifier(table)));
        self.load_what_is_read(&query)?;
        self.session.columns(&query, &self.session.plan(&query)?)
    }

    fn load_what_is_read(&mut self, query: &Query) -> Result<()> {
        for table in self.session.tables_read(query)? {
            if !self.loaded.insert(table.clone()) {
                continue;
            }
            let loading = self.load(&table);
            if !matches!(loading, Ok(true)) {
                self.loaded.remove(&table);
            }
            loading?;
        }
        Ok(())
    }

    /// Whether `table` is a table, a view or a file.
    fn load(&mut self, table: &str) -> Result<bool> {
        if let Some(input) =
            self.snapshot.stale().get(table).filter(|_| !self.views.contains_key(table))
        {
            warn!("`{table}` is older than `{input}`; `foresight run` brings it up to date");
        } else if let Some(path) = self.views.get(table) {
            let view = template::load(&self.project, path, &Row::new())?;
            self.load_what_is_read(&view)?;
            let rows = self.session.query(&view)?;
            self.session.add_table(table, &rows)?;
        } else if outside::is_data_file(Path::new(table)) {
            outside::add(&mut self.session, table, Path::new(table))?;
        } else {
            return Ok(self.snapshot.has(table));
        }
        Ok(true)
    }
}
