//! Which table is made from which, with the tables grouped under the stages of the funnel.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Pipeline;
use crate::engine::store::Snapshot;

#[derive(Serialize)]
pub struct Node {
    pub table: String,
    /// The first stage of the funnel that needs it, or else the last.
    pub group: String,
    pub reads: BTreeSet<String>,
}

/// Every table after those that it reads.
#[derive(Default, Serialize)]
pub struct Map(pub Vec<Node>);

type Reads<'a> = BTreeMap<&'a str, BTreeSet<String>>;

impl Map {
    pub fn of_pipeline(pipeline: &Pipeline) -> Self {
        let tables = pipeline.stages.iter().flat_map(|stage| {
            stage.writes.iter().map(|table| (table.as_str(), stage.reads.clone()))
        });
        Self::of(&tables.collect(), &Vec::from_iter(pipeline.funnel.iter().map(String::as_str)))
    }

    /// The tables of the pipeline that wrote the `funnel`.
    pub fn of_snapshot(snapshot: &Snapshot, funnel: &[&str]) -> Self {
        let owner = funnel.first().and_then(|first| Some(&snapshot.tables.get(*first)?.owner));
        let tables = snapshot.tables.iter().filter(|(_, entry)| Some(&entry.owner) == owner);
        Self::of(
            &tables
                .map(|(table, entry)| (table.as_str(), entry.inputs.keys().cloned().collect()))
                .collect(),
            funnel,
        )
    }

    fn of(reads: &Reads, funnel: &[&str]) -> Self {
        let (mut map, mut seen) = (Self::default(), BTreeSet::new());
        let last = funnel.last().copied().unwrap_or("stages");
        let gates = funnel.iter().map(|&gate| (gate, gate));
        for (table, group) in gates.chain(reads.keys().map(|&table| (table, last))) {
            map.add(table, group, reads, &mut seen);
        }
        map
    }

    fn add(&mut self, table: &str, group: &str, reads: &Reads, seen: &mut BTreeSet<String>) {
        if let Some(inputs) = reads.get(table).filter(|_| seen.insert(table.to_owned())) {
            inputs.iter().for_each(|input| self.add(input, group, reads, seen));
            self.0.push(Node {
                table: table.to_owned(),
                group: group.to_owned(),
                reads: inputs.clone(),
            });
        }
    }

    /// All that `table` is made from, and all that is made from it.
    pub fn around<'a>(&'a self, table: &'a str) -> [BTreeSet<&'a str>; 2] {
        let (mut upstream, mut downstream) = (BTreeSet::new(), BTreeSet::new());
        for node in self.0.iter().rev() {
            if node.table == table || upstream.contains(node.table.as_str()) {
                upstream.extend(node.reads.iter().map(String::as_str));
            }
        }
        for node in &self.0 {
            if node.reads.iter().any(|input| input == table || downstream.contains(input.as_str()))
            {
                downstream.insert(node.table.as_str());
            }
        }
        [upstream, downstream]
    }
}
