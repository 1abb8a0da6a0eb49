//! Read-only queries over named tables.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::MemTable;
use datafusion::common::TableReference;
use datafusion::common::config::Dialect;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

use super::{Query, diagnosis, functions, ranges, union};
use crate::engine::block_on;
use crate::engine::store::{Snapshot, parquet};
use crate::engine::table::Table;

/// How far a join's streamed side may run ahead while the other is still being read.
const JOIN_BUFFER_BYTES: usize = 16 << 20;

pub struct Session {
    context: SessionContext,
    /// Each table's Parquet file; none for a table in memory.
    tables: ranges::Files,
    /// Files are opened only when a query names them.
    opened: RefCell<BTreeSet<String>>,
    pub(super) range_bytes: u64,
}

impl Session {
    /// A session with no tables. It runs on one partition, so a query's rows come in the same
    /// order, and sum to the same floats, on every machine. [`union`] has the one exception.
    pub fn new() -> Self {
        let mut config =
            SessionConfig::new().with_target_partitions(1).with_information_schema(true);
        let options = config.options_mut();
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.sql_parser.collect_spans = true;
        options.execution.parquet.schema_force_view_types = false;
        // A join's two sides then run at once, which uses more cores and keeps the order of rows.
        options.execution.hash_join_buffering_capacity = JOIN_BUFFER_BYTES;
        // With that, what one side could skip of its files would depend on which came first.
        options.optimizer.enable_join_dynamic_filter_pushdown = false;
        let context = SessionContext::new_with_config(config);
        functions::all().into_iter().for_each(|function| context.register_udf(function));
        let (tables, opened) = Default::default();
        Self { context, tables, opened, range_bytes: ranges::RANGE_BYTES }
    }

    pub fn over(snapshot: &Snapshot) -> Result<Self> {
        let file = |name: &String| Ok((name.clone(), Some(snapshot.path(name)?)));
        Ok(Self { tables: snapshot.tables.keys().map(file).collect::<Result<_>>()?, ..Self::new() })
    }

    pub fn add_file(&mut self, name: &str, parquet: PathBuf) -> Result<()> {
        self.context.deregister_table(TableReference::bare(name))?;
        self.opened.get_mut().remove(name);
        self.tables.insert(name.to_owned(), Some(parquet));
        Ok(())
    }

    pub fn add_table(&mut self, name: &str, table: &Table) -> Result<()> {
        let provider = MemTable::try_new(table.schema.clone(), vec![table.batches.clone()])?;
        self.context.deregister_table(TableReference::bare(name))?;
        self.context.register_table(TableReference::bare(name), Arc::new(provider))?;
        self.tables.insert(name.to_owned(), None);
        Ok(())
    }

    /// The tables that `query` names, whether or not they exist.
    pub fn tables_read(&self, query: &Query) -> Result<BTreeSet<String>> {
        self.references(query, &self.parse(query)?)
    }

    /// The unoptimised plan; nothing runs.
    pub fn plan(&self, query: &Query) -> Result<LogicalPlan> {
        let statement = self.parse(query)?;
        for table in self.references(query, &statement)? {
            self.open(query, &table)?;
        }
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        block_on(self.context.state().statement_to_plan(statement))
            .and_then(|plan| read_only.verify_plan(&plan).map(|()| plan))
            .map_err(|error| diagnosis::explain(query, &error))
    }

    /// The columns that running `plan` gives, in the types that the store uses.
    pub fn columns(&self, query: &Query, plan: &LogicalPlan) -> Result<SchemaRef> {
        let state = self.context.state();
        // Only analysis settles the types of a union's or a `CASE`'s branches.
        let analysed = state
            .analyzer()
            .execute_and_check(plan.clone(), state.config_options(), |_, _| {})
            .map_err(|error| diagnosis::explain(query, &error))?;
        Ok(stored_schema(analysed.schema().as_arrow()))
    }

    /// Runs `query`, and gives its columns and its batches as they come.
    pub fn stream(
        &self,
        query: &Query,
    ) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
        tracing::trace!("{}:\n{}", query.origin, query.text);
        let state = self.context.state();
        let start = move |plan: LogicalPlan| {
            let state = state.clone();
            async move {
                let plan = state.query_planner().create_physical_plan(&plan, &state).await?;
                execute_stream(plan, state.task_ctx())
            }
        };
        let mut plans = self.ranges(query)?;
        let first =
            block_on(start(plans.remove(0))).map_err(|error| diagnosis::explain(query, &error))?;
        let schema = stored_schema(&first.schema());
        // Each range is dropped, with what it holds, before the next one starts.
        let rest = futures::stream::iter(plans).then(start).try_flatten();
        let mut stream = Box::pin(first.chain(rest));
        let (query, target) = (query.clone(), schema.clone());
        let batches = std::iter::from_fn(move || {
            Some(match block_on(stream.next())? {
                Ok(batch) => conform(&batch, &target),
                Err(error) => Err(diagnosis::explain(&query, &error)),
            })
        });
        Ok((schema, batches))
    }

    pub fn query(&self, query: &Query) -> Result<Table> {
        let (schema, batches) = self.stream(query)?;
        Ok(Table { schema, batches: batches.collect::<Result<_>>()? })
    }

    pub fn rows<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>> {
        self.query(query)?.rows()
    }

    /// The optimised plan of each range in which `query` runs. There is at least one.
    pub(super) fn ranges(&self, query: &Query) -> Result<Vec<LogicalPlan>> {
        let plan = without_empty_tables(self.plan(query)?);
        let plan = plan.and_then(|plan| self.context.state().optimize(&plan));
        let plan = plan.map_err(|error| diagnosis::explain(query, &error))?;
        let mut plans = Vec::new();
        for branch in union::branches(plan)? {
            plans.extend(ranges::split(branch, &self.tables, self.range_bytes)?);
        }
        Ok(plans)
    }

    /// Whether `query` would run in ranges if its tables were large.
    #[cfg(test)]
    pub fn has_ranges(&self, query: &Query) -> Result<bool> {
        let plan = self.context.state().optimize(&self.plan(query)?)?;
        Ok(ranges::key(&plan, &self.tables).is_some())
    }

    /// Whether the rows of a nested `UNION ALL` would come out of `query` unsorted.
    #[cfg(test)]
    pub fn has_unsorted_union(&self, query: &Query) -> Result<bool> {
        let plan = self.context.state().optimize(&self.plan(query)?)?;
        Ok(union::branches(plan)?.iter().any(union::decides_order))
    }

    fn parse(&self, query: &Query) -> Result<Statement> {
        self.context
            .state_ref()
            .read()
            .sql_to_statement(&query.text, &Dialect::Generic)
            .map_err(|error| diagnosis::explain(query, &error))
    }

    fn references(&self, query: &Query, statement: &Statement) -> Result<BTreeSet<String>> {
        let state = self.context.state_ref();
        let state = state.read();
        let references = state
            .resolve_table_references(statement)
            .map_err(|error| diagnosis::explain(query, &error))?;
        let mut names = BTreeSet::new();
        for reference in references {
            let name = reference.table();
            if reference.schema() == Some("information_schema") {
                names.extend(self.tables.keys().cloned());
            } else if !state.table_functions().contains_key(name)
                && !name.eq_ignore_ascii_case("unnest")
            {
                names.insert(name.to_owned());
            }
        }
        Ok(names)
    }

    fn open(&self, query: &Query, table: &str) -> Result<()> {
        let Some(file) = self.tables.get(table) else {
            return Err(diagnosis::unknown_table(query, table, self.tables.keys()));
        };
        let Some(path) = file.as_ref().filter(|_| !self.opened.borrow().contains(table)) else {
            return Ok(());
        };
        let (schema, rows) = parquet::shape(path)?;
        let name = TableReference::bare(table);
        if rows == 0 {
            self.context.register_table(name, Arc::new(EmptyTable::new(schema.clone())))?;
        } else {
            // As a URL, a path with `*` or `[` in it is not taken for a pattern.
            let url = url::Url::from_file_path(std::path::absolute(path)?)
                .map_err(|()| anyhow!("{}: not a usable path", path.display()))?;
            let options = ParquetReadOptions::default().schema(&schema).file_extension("");
            block_on(self.context.register_parquet(name, url, options))?;
        }
        self.opened.borrow_mut().insert(table.to_owned());
        Ok(())
    }
}

/// Lets the optimiser drop all that is made from empty tables, as most are without a model.
fn without_empty_tables(plan: LogicalPlan) -> datafusion::common::Result<LogicalPlan> {
    let replace = |node: LogicalPlan| match &node {
        LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source).is_ok_and(|table| table.is::<EmptyTable>()) =>
        {
            let empty = EmptyRelation { produce_one_row: false, schema: node.schema().clone() };
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(empty)))
        }
        _ => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up_with_subqueries(replace)?.data)
}

/// Plain, nullable types that every Parquet reader takes. A bare `NULL` becomes text.
fn stored_schema(schema: &Schema) -> SchemaRef {
    fn stored(kind: &DataType) -> DataType {
        match kind {
            DataType::Null | DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
            DataType::Dictionary(_, values) => stored(values),
            DataType::List(item) | DataType::LargeList(item) => {
                DataType::new_list(stored(item.data_type()), true)
            }
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(|f| field(f)).collect()),
            other => other.clone(),
        }
    }
    fn field(field: &Field) -> Field {
        Field::new(field.name(), stored(field.data_type()), true)
    }
    Arc::new(Schema::new(schema.fields().iter().map(|f| field(f)).collect::<Vec<_>>()))
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = std::iter::zip(batch.columns(), schema.fields())
        .map(|(column, field)| cast(column, field.data_type()))
        .collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
