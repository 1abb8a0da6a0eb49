//! Plans every query against empty tables, so that a mistake shows before any work is done.

use std::collections::BTreeMap;

use anyhow::Result;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::lineage::Lineage;
use super::stage::{Stage, Work};
use super::{Pipeline, rows};
use crate::engine::error::{problem, suggest};
use crate::engine::sql::{Query, Session};
use crate::engine::store::Snapshot;
use crate::engine::table::Table;

/// Gives every table of the pipeline, empty.
pub fn check(pipeline: &Pipeline, snapshot: &Snapshot) -> Result<BTreeMap<String, Table>> {
    let mut session = Session::new();
    // A pipeline may read what other pipelines and commands wrote.
    for (name, _) in snapshot.tables.iter().filter(|(_, entry)| entry.owner != pipeline.name) {
        session.add_file(name, snapshot.path(name)?)?;
    }
    // Known from the start, so that a misspelt name can be matched with any of them.
    for name in pipeline.stages.iter().flat_map(|stage| &stage.writes) {
        session.add_table(name, &Table::empty(Vec::new()))?;
    }
    let (mut lineage, mut all) = (Lineage::default(), BTreeMap::new());
    for stage in &pipeline.stages {
        let mut input = Schema::empty();
        stage.add_files(&mut session)?;
        let plan = stage.query().map(|query| session.plan(query)).transpose()?;
        if let Some((query, plan)) = stage.query().zip(plan.as_ref()) {
            repeatable(query, plan)?;
            input = session.columns(query, plan)?.as_ref().clone();
            distinct_names(query, &input)?;
        }
        let tables = outputs(stage, &input)?;
        lineage.add(stage, plan.as_ref(), &tables, pipeline.key.as_ref())?;
        for (name, table) in stage.writes.iter().zip(tables) {
            if pipeline.funnel.contains(name) {
                let needed = pipeline.key.iter().cloned().chain(["kept".into(), "reason".into()]);
                require(&stage.place, &table.schema, needed, "a stage of the funnel")?;
            }
            if stage.waves {
                require(&stage.place, &table.schema, pipeline.key.clone(), "a stage with `waves`")?;
            }
            session.add_table(name, &table)?;
            all.insert(name.clone(), table);
        }
        if let Some(audit) = &stage.audit {
            let columns = session.columns(audit, &session.plan(audit)?)?;
            require(&audit.origin, &columns, ["problem".to_owned()], "an audit")?;
        }
    }
    Ok(all)
}

/// The stage's tables, empty.
fn outputs(stage: &Stage, input: &Schema) -> Result<Vec<Table>> {
    let origin = stage.query().map_or(&stage.place, |query| &query.origin);
    Ok(match &stage.work {
        Work::Query(_) => vec![Table { schema: input.clone().into(), batches: Vec::new() }],
        Work::Source { source, .. } => {
            require(origin, input, source.required(), &format!("source stage `{}`", stage.name))?;
            source.tables().into_iter().map(|(_, columns)| Table::empty(columns)).collect()
        }
        Work::Operator(work) => {
            let (needed, who) = (work.operator.required(), format!("operator `{}`", work.name));
            if let Some(hidden) = needed.iter().find(|column| work.carry.contains(column)) {
                return Err(problem(
                    format!("{}: {who} needs `{hidden}`, which `carry` hides from it", stage.place),
                    "select the column a second time under another name, and carry that",
                ));
            }
            require(origin, input, needed, &who)?;
            require(
                origin,
                input,
                work.carry.clone(),
                &format!("`carry` of stage `{}`", stage.name),
            )?;
            let table = Table::empty(rows::columns(work, input));
            distinct_names(&work.input, &table.schema)?;
            vec![table]
        }
    })
}

fn require(
    place: &str,
    schema: &Schema,
    needed: impl IntoIterator<Item = String>,
    who: &str,
) -> Result<()> {
    let Some(missing) = needed.into_iter().find(|name| schema.index_of(name).is_err()) else {
        return Ok(());
    };
    let nearest = suggest(&missing, schema.fields().iter().map(|field| field.name()));
    let hint = match nearest.strip_prefix("did you mean ") {
        Some(nearest) => format!("select it, or rename {}", nearest.trim_end_matches('?')),
        None => "add it to the query's SELECT list".to_owned(),
    };
    Err(problem(format!("{place}: {who} needs a column `{missing}`"), hint))
}

/// A stage's table is reused while its inputs are unchanged, which holds only if they decide it.
fn repeatable(query: &Query, plan: &LogicalPlan) -> Result<()> {
    let mut culprit = None;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                if let Expr::ScalarFunction(call) = part
                    && ["random", "uuid", "now", "current_date", "current_time"]
                        .contains(&call.name())
                {
                    culprit = Some(call.name().to_owned());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    culprit.map_or(Ok(()), |name| {
        Err(problem(
            format!("{}: `{name}` gives another value on every run", query.origin),
            "order by stable_hash(concat(seed, id)) to draw at random, and pass a date as a key of the stage",
        ))
    })
}

fn distinct_names(query: &Query, schema: &Schema) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    match schema.fields().iter().find(|field| !seen.insert(field.name())) {
        Some(field) => Err(problem(
            format!("{}: the stage would have two columns named `{}`", query.origin, field.name()),
            "leave one out, or give it another name with AS",
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::pipeline::spec::Spec;
    use crate::engine::project::Project;
    use crate::engine::store::parquet;

    /// A stage would otherwise give other bytes on each run, or hold every outcome in memory at once.
    #[test]
    fn every_stage_has_a_fixed_order_and_those_that_read_test_outcomes_run_in_ranges() {
        let project = Project::current();
        let spec = Spec::load(&project, "pipelines/default.toml").unwrap();
        let pipeline = Pipeline::build(project, &spec, &crate::cli::registry()).unwrap();
        let (dir, mut session) = (tempfile::tempdir().unwrap(), Session::new());
        let (mut with_outcomes, mut whole, mut unordered) = (Vec::new(), Vec::new(), Vec::new());
        for stage in &pipeline.stages {
            let mut input = Schema::empty();
            if let Some(query) = stage.query() {
                let columns = session.columns(query, &session.plan(query).unwrap()).unwrap();
                input = columns.as_ref().clone();
                if session.has_unsorted_union(query).unwrap() {
                    unordered.push(stage.name.as_str());
                }
                let reads_outcomes = with_outcomes.iter().any(|name| stage.reads.contains(*name));
                if reads_outcomes && !session.has_ranges(query).unwrap() {
                    whole.push(stage.name.as_str());
                }
            }
            for (name, table) in stage.writes.iter().zip(outputs(stage, &input).unwrap()) {
                let has = |column| table.schema.index_of(column).is_ok();
                let has_outcomes = ["collection_errors", "outcome", "runs"].into_iter().any(has);
                with_outcomes.extend(has_outcomes.then_some(name));
                let path = dir.path().join(name);
                parquet::write(std::fs::File::create(&path).unwrap(), &table).unwrap();
                session.add_file(name, path).unwrap();
            }
        }
        assert_eq!(unordered, [""; 0]);
        assert!(with_outcomes.len() >= 10, "{with_outcomes:?}");
        assert_eq!(whole, [""; 0]);
    }
}
