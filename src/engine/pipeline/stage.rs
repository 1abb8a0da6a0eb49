//! A stage, built from its keys: its rendered SQL, its operator, and the tables it reads and writes.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::cluster::Blueprint;
use super::digest;
use super::operator::{Operator, Registry, Settings, Source};
use super::spec::Spec;
use crate::engine::error::{Problem, problem, suggest};
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session, outside, template};
use crate::engine::store::parquet;
use crate::engine::table::{Row, Table};

/// Parsing SQL recurses through its nesting.
const STACK_BYTES: usize = 32 << 20;

const ENGINE_KEYS: [&str; 12] = [
    // A query, in place or as the path of a `.sql` file. The stage's other keys are its variables.
    "sql",
    // The name of a source. The stage's other keys are its settings.
    "source",
    // The name of an operator. The stage's other keys are its settings.
    "op",
    // The query that gives a source or an operator its rows. An operator must have one.
    "input",
    // A list of input columns that skip the operator and go to its table. Default: the pipeline's
    // `key`.
    "carry",
    // A table of variables for the stage's queries.
    "vars",
    // A query run after the stage. Each row, with `problem` and optionally `hint`, stops the run.
    "audit",
    // If true, the pipeline is refused when this stage can see a held-out column. Default:
    // `false`.
    "blind",
    // A list of output columns that are held out, whatever they were made from.
    "held_out",
    // A list of output columns that are not held out, whatever they were made from.
    "not_held_out",
    // If true, the rows of this `sql` stage go through the stages after it a few at a time, with a
    // snapshot after each wave. Rows whose column `at_once` is true do not wait. Default: `false`.
    "waves",
    // A note for readers.
    "description",
];

pub struct Stage {
    pub name: String,
    /// The file and line of its header.
    pub place: String,
    pub work: Work,
    /// Each row that this returns after the stage is a problem that stops the run.
    pub audit: Option<Query>,
    /// The stage may not see a held-out column.
    pub blind: bool,
    /// Output columns that are held out, whatever they were made from.
    pub held_out: Vec<String>,
    /// Output columns that are not, whatever they were made from.
    pub not_held_out: Vec<String>,
    pub waves: bool,
    pub reads: BTreeSet<String>,
    /// The project's data files that its queries name as tables.
    pub files: Vec<(String, Table)>,
    pub writes: Vec<String>,
    /// A hash of all that decides the stage's tables, besides the tables that it reads.
    pub recipe: String,
}

pub enum Work {
    Query(Query),
    Source { source: Box<dyn Source>, input: Option<Query> },
    Operator(OperatorWork),
}

pub struct OperatorWork {
    /// Stages that name the same operator share its memo.
    pub name: String,
    pub operator: Box<dyn Operator>,
    pub input: Query,
    /// Input columns that go straight to the output, unseen by the operator.
    pub carry: Vec<String>,
    pub blueprint: Box<Blueprint>,
}

impl Stage {
    pub fn add_files(&self, session: &mut Session) -> Result<()> {
        self.files.iter().try_for_each(|(path, table)| session.add_table(path, table))
    }

    pub fn query(&self) -> Option<&Query> {
        match &self.work {
            Work::Query(query) | Work::Operator(OperatorWork { input: query, .. }) => Some(query),
            Work::Source { input, .. } => input.as_ref(),
        }
    }
}

pub fn build_all(project: &Project, spec: &Spec, registry: &Registry) -> Result<Vec<Stage>> {
    let build = |session: &mut Session, (name, keys): &(String, Row)| {
        let mut builder =
            Builder { project, spec, name, keys: keys.clone(), mentions: BTreeSet::new() };
        builder.build(registry, session).map(|stage| (stage, builder.mentions))
    };
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build()?;
    // All are collected, so that the error reported is always the first in the file.
    let built: Vec<Result<_>> = pool
        .install(|| spec.stages.par_iter().with_min_len(8).map_init(Session::new, build).collect());
    let (mut stages, mut mentions) = (Vec::new(), BTreeSet::new());
    for one in built {
        let (stage, mut mentioned) = one?;
        stages.push(stage);
        mentions.append(&mut mentioned);
    }
    // A parameter that nothing mentions and that is one slip away from another is a misspelling.
    for name in spec.added_params.iter().filter(|name| !mentions.contains(*name)) {
        let hint = suggest(name, spec.params.keys().filter(|other| *other != name));
        if hint.starts_with("did") {
            let place = spec.place("params", name);
            return Err(problem(format!("{place}: nothing uses the parameter `{name}`"), hint));
        }
    }
    Ok(stages)
}

pub fn build_one(project: &Project, spec: &Spec, registry: &Registry, name: &str) -> Result<Stage> {
    let keys = spec.stages.iter().find(|(known, _)| known == name).map(|(_, keys)| keys.clone());
    Builder { project, spec, name, keys: keys.unwrap_or_default(), mentions: BTreeSet::new() }
        .build(registry, &Session::new())
}

struct Builder<'a> {
    project: &'a Project,
    spec: &'a Spec,
    name: &'a str,
    /// The keys not taken yet.
    keys: Row,
    mentions: BTreeSet<String>,
}

impl Builder<'_> {
    fn build(&mut self, registry: &Registry, session: &Session) -> Result<Stage> {
        self.check_name()?;
        self.take::<String>("description")?;
        let blind = self.take("blind")?.unwrap_or(false);
        let waves = self.keys.contains_key("sql") && self.take("waves")?.unwrap_or(false);
        let held_out: Vec<String> = self.take("held_out")?.unwrap_or_default();
        let not_held_out: Vec<String> = self.take("not_held_out")?.unwrap_or_default();
        let audit: Option<String> = self.take("audit")?;
        let mut variables: Row = self.take("vars")?.unwrap_or_default();
        let mut parts = vec![format!("{blind} {held_out:?} {not_held_out:?}")];
        let mut writes = vec![self.name.to_owned()];

        let work = match (self.take::<String>("sql")?, self.take("source")?, self.take("op")?) {
            (Some(sql), None, None) => {
                variables.append(&mut self.keys);
                Work::Query(self.render("sql", &sql, &variables)?)
            }
            (None, Some::<String>(kind), None) => {
                let input = self.take::<String>("input")?;
                let input = input.map(|sql| self.render("input", &sql, &variables)).transpose()?;
                let source = self.construct("source", &kind, &registry.sources)?;
                let tables = source.tables();
                parts.push(format!("{kind} {:?} {tables:?}", source.fingerprint()));
                let named =
                    |table: &str| if table.is_empty() { self.name } else { table }.to_owned();
                writes = tables.iter().map(|(table, _)| named(table)).collect();
                Work::Source { source, input }
            }
            (None, None, Some::<String>(name)) => {
                let carry =
                    self.take("carry")?.unwrap_or_else(|| Vec::from_iter(self.spec.key.clone()));
                let input = self.take::<String>("input")?;
                let operator = self.construct("op", &name, &registry.operators)?;
                let input = input.ok_or_else(|| self.missing("an `input` query"))?;
                let input = self.render("input", &input, &variables)?;
                parts.push(format!(
                    "{name} {} {carry:?} {:?}",
                    operator.fingerprint(),
                    operator.output()
                ));
                parts.extend(operator.limits().map(|limits| limits.to_string()));
                let blueprint = Box::new(Blueprint {
                    operator: name.clone(),
                    stage: self.name.to_owned(),
                    keys: self.keys.clone(),
                    params: self.spec.params.clone(),
                    project: std::path::absolute(self.project.path("."))?,
                });
                Work::Operator(OperatorWork { name, operator, input, carry, blueprint })
            }
            _ => return Err(self.missing("exactly one of `sql`, `source` and `op`")),
        };
        let audit = audit.map(|audit| self.render("audit", &audit, &variables)).transpose()?;
        if let Some(unused) = variables.keys().find(|key| !self.mentions.contains(*key)) {
            return Err(self.unknown_key(unused, self.mentions.iter().map(String::as_str)));
        }

        let (name, place) = (self.name.to_owned(), self.place(""));
        let (reads, files, recipe) = Default::default();
        let mut stage = Stage {
            name,
            place,
            work,
            audit,
            blind,
            held_out,
            not_held_out,
            waves,
            reads,
            files,
            writes,
            recipe,
        };
        let mut reads = BTreeSet::new();
        if let Some(audit) = &stage.audit {
            reads = session.tables_read(audit)?;
            reads.retain(|table| !stage.writes.contains(table));
            parts.push(audit.text.clone());
        }
        if let Some(query) = stage.query() {
            reads.append(&mut session.tables_read(query)?);
            parts.push(query.text.clone());
        }
        for path in reads.extract_if(.., |name| outside::is_data_file(Path::new(name))) {
            let table = outside::read(self.project, &path).context(self.place(""))?;
            let mut bytes = Vec::new();
            parquet::write(&mut bytes, &table)?;
            parts.push(hex::encode(digest([bytes])));
            stage.files.push((path, table));
        }
        (stage.reads, stage.recipe) = (reads, hex::encode(digest(parts)));
        Ok(stage)
    }

    /// The name becomes a table's and a file's.
    fn check_name(&self) -> Result<()> {
        let plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if plain && self.name.starts_with(char::is_alphabetic) && self.name != "stage_runs" {
            return Ok(());
        }
        Err(problem(
            format!("{}: `{}` cannot be the name of a stage", self.place(""), self.name),
            "use letters, digits and underscores; `stage_runs` is taken",
        ))
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.keys.shift_remove(key) else { return Ok(None) };
        serde_json::from_value(value).map_err(|error| {
            problem(
                format!("{}: `{key}` of stage `{}`: {error}", self.place(key), self.name),
                "docs/reference/pipeline.md says what each key takes",
            )
        })
    }

    /// `value` is the path of a `.sql` file, or SQL.
    fn render(&mut self, key: &str, value: &str, variables: &Row) -> Result<Query> {
        let place = self.place(key);
        let source = if value.ends_with(".sql") || !value.trim().contains(char::is_whitespace) {
            let text = self.project.read(value).map_err(|error| error.context(place))?;
            Query::new(self.project.path(value).display().to_string(), text)
        } else {
            Query::new(format!("{place}: stage.{}.{key}", self.name), value)
        };
        let mut all = self.spec.params.clone();
        all.extend(variables.clone());
        match template::render(self.project, &source, &all) {
            Ok(mut rendered) => {
                self.mentions.append(&mut rendered.mentions);
                Ok(rendered.query)
            }
            // A variable with no value is most often a key that was misspelt in the pipeline.
            Err(error) => match variables.keys().find(|key| !mentions_word(&source.text, key)) {
                Some(key) if error.to_string().contains("has no value") => {
                    let words = source.text.split(|c: char| !c.is_alphanumeric() && c != '_');
                    let missing =
                        words.filter(|word| error.to_string().contains(&format!("`{word}`")));
                    Err(self.unknown_key(key, missing))
                }
                _ => Err(error),
            },
        }
    }

    fn construct<T: ?Sized>(
        &self,
        key: &str,
        kind: &str,
        known: &std::collections::BTreeMap<&str, super::operator::Factory<T>>,
    ) -> Result<Box<T>> {
        let factory = known.get(kind).ok_or_else(|| {
            problem(
                format!("{}: unknown {key} `{kind}`", self.place(key)),
                suggest(kind, known.keys()),
            )
        })?;
        let (params, project) = (&self.spec.params, self.project);
        factory(&Settings { stage: self.name, keys: &self.keys, params, project }).map_err(
            |error| {
                // Serde says: unknown field `given`, expected one of `a`, `b`.
                let message = Problem::of(&error).map(ToString::to_string).unwrap_or_default();
                let mut quoted = message.split('`').skip(1).step_by(2);
                match quoted.next().filter(|_| message.starts_with("unknown field")) {
                    Some(given) => self.unknown_key(given, quoted),
                    None => error.context(format!("{}: stage `{}`", self.place(""), self.name)),
                }
            },
        )
    }

    fn missing(&self, what: &str) -> anyhow::Error {
        let is_slip = |key: &&String| {
            !ENGINE_KEYS.contains(&key.as_str())
                && ENGINE_KEYS.iter().any(|known| strsim::damerau_levenshtein(key, known) <= 2)
        };
        match self.keys.keys().find(is_slip) {
            Some(key) => self.unknown_key(key, []),
            None => problem(
                format!("{}: stage `{}` needs {what}", self.place(""), self.name),
                "docs/pipelines.md shows each kind of stage",
            ),
        }
    }

    fn unknown_key<'k>(
        &self,
        key: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> anyhow::Error {
        problem(
            format!("{}: unknown key `{key}` in stage `{}`", self.place(key), self.name),
            suggest(key, known.into_iter().chain(ENGINE_KEYS).filter(|known| *known != key)),
        )
    }

    fn place(&self, key: &str) -> String {
        self.spec.place(&format!("stage.{}", self.name), key)
    }
}

fn mentions_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|found| found == word)
}
