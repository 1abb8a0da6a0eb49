//! Keeps the changes of validated chains that a force push has taken out of history.

use std::collections::BTreeSet;

use anyhow::Result;
use datafusion::arrow::array::AsArray;
use serde_json::json;

use crate::engine::sql::{Query, Session};
use crate::engine::store::Snapshot;
use crate::engine::table::column::text;
use crate::engine::table::{Row, Table};

const CHANGES: &str = "
    SELECT * FROM changes LEFT SEMI JOIN (
        SELECT repo, pr1_head_sha AS head_sha FROM lost WHERE pr1_is_gone = 'true'
        UNION ALL SELECT repo, pr2_head_sha FROM lost WHERE pr2_is_gone = 'true'
    ) USING (repo, head_sha) ORDER BY repo, head_sha";
const EDGES: &str = "
    SELECT * FROM history_edges LEFT SEMI JOIN lost USING (repo, pr1_head_sha, pr2_head_sha)
    ORDER BY repo, pr2_head_sha, source, rank";

/// Adds to the newly mined `changes` and `edges` what the `validated` chains had in `snapshot`.
pub fn keep(
    [changes, edges]: &mut [Table; 2],
    validated: &[[String; 3]],
    snapshot: &Snapshot,
) -> Result<()> {
    let mut heads = BTreeSet::new();
    for batch in changes.batches.iter().filter(|_| !validated.is_empty()) {
        let [repos, shas] = ["repo", "head_sha"].map(|name| batch[name].as_string::<i32>());
        heads.extend(repos.iter().flatten().zip(shas.iter().flatten()));
    }
    let lost = validated.iter().filter_map(|[repo, one, two]| {
        let gone = [one, two].map(|sha| !heads.contains(&(repo.as_str(), sha.as_str())));
        gone.contains(&true).then(|| {
            json!({
                "repo": repo, "pr1_head_sha": one, "pr2_head_sha": two,
                "pr1_is_gone": gone[0], "pr2_is_gone": gone[1],
            })
        })
    });
    let lost = Vec::from_iter(lost);
    if lost.is_empty() || !snapshot.is_whole("changes") || !snapshot.is_whole("history_edges") {
        return Ok(());
    }
    let columns = ["repo", "pr1_head_sha", "pr2_head_sha", "pr1_is_gone", "pr2_is_gone"].map(text);
    let mut session = Session::over(snapshot)?;
    session.add_table("lost", &Table::from_rows(columns.into(), &lost)?)?;
    for (table, query) in [(changes, CHANGES), (edges, EDGES)] {
        table.append(&session.rows::<Row>(&Query::new("rewritten history", query))?)?;
    }
    Ok(())
}
