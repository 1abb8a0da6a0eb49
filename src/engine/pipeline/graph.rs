//! The order of stages, which follows from the tables that each one reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::stage::Stage;
use crate::engine::error::problem;

/// Every stage after those that it reads, and otherwise as declared.
pub fn order(stages: Vec<Stage>) -> Result<Vec<Stage>> {
    let writers = writers(&stages)?;
    let mut sorted = Vec::new();
    for index in 0..stages.len() {
        visit(index, &stages, &writers, &mut Vec::new(), &mut sorted)?;
    }
    let mut stages: Vec<Option<Stage>> = stages.into_iter().map(Some).collect();
    Ok(sorted.into_iter().filter_map(|index| stages[index].take()).collect())
}

/// The positions of `ordered[target]` and of all that it reads, directly or not.
pub fn ancestry(ordered: &[Stage], target: usize) -> BTreeSet<usize> {
    let mut found = BTreeSet::from([target]);
    let mut wanted: BTreeSet<&String> = ordered[target].reads.iter().collect();
    for (index, stage) in ordered[..target].iter().enumerate().rev() {
        if stage.writes.iter().any(|table| wanted.contains(table)) {
            found.insert(index);
            wanted.extend(&stage.reads);
        }
    }
    found
}

fn writers(stages: &[Stage]) -> Result<BTreeMap<&str, usize>> {
    let mut writers = BTreeMap::new();
    for (index, stage) in stages.iter().enumerate() {
        for table in &stage.writes {
            if let Some(other) = writers.insert(table.as_str(), index) {
                let other = &stages[other].name;
                return Err(problem(
                    format!(
                        "{}: stages `{other}` and `{}` both write `{table}`",
                        stage.place, stage.name
                    ),
                    "rename or remove one of them",
                ));
            }
        }
    }
    Ok(writers)
}

fn visit(
    index: usize,
    stages: &[Stage],
    writers: &BTreeMap<&str, usize>,
    path: &mut Vec<usize>,
    sorted: &mut Vec<usize>,
) -> Result<()> {
    if sorted.contains(&index) {
        return Ok(());
    }
    if let Some(start) = path.iter().position(|&on_path| on_path == index) {
        let cycle: Vec<&str> =
            path[start..].iter().chain([&index]).map(|&i| &*stages[i].name).collect();
        return Err(problem(
            format!("{}: stages form a cycle: {}", stages[index].place, cycle.join(" -> ")),
            "each of these reads the next; make one of them read an earlier table",
        ));
    }
    path.push(index);
    let mut read: Vec<usize> = stages[index]
        .reads
        .iter()
        .filter_map(|table| writers.get(table.as_str()).copied())
        .collect();
    read.sort_unstable();
    for earlier in read {
        visit(earlier, stages, writers, path, sorted)?;
    }
    path.pop();
    sorted.push(index);
    Ok(())
}
