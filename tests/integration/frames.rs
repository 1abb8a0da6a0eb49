//! The `polars` feature, against what SQL says of the same store.

use foresight::polars::prelude::*;

use crate::support::{Workspace, assert_contains};

#[test]
fn every_table_of_any_snapshot_opens_as_a_frame() {
    let workspace = Workspace::with_demo();
    let sampled = workspace.value("SELECT count(*) FROM instances");
    workspace.ok(["store", "tag", "whole"]);
    workspace.ok(["run", "--set", "candidates.max_source_files=0"]);
    let left = workspace.value("SELECT count(*) FROM instances");
    assert_ne!(left, sampled);
    let tables = workspace.sql("SHOW ALL TABLES");
    let store = workspace.path("a=b [*]");
    std::fs::rename(workspace.path("data/store"), &store).unwrap();

    let height = |table: &str, snapshot| {
        foresight::scan(&store, table, snapshot).unwrap().collect().unwrap().height()
    };
    assert_eq!(height("instances", None), left);
    assert_eq!(height("instances", Some("whole")), sampled);
    assert_eq!(height("instances", Some("1")), sampled);
    let stored: Vec<_> = tables.iter().filter(|table| table["rows"].is_number()).collect();
    assert!(stored.len() > 30, "{tables:?}");
    for table in stored {
        assert_eq!(height(table["table_name"].as_str().unwrap(), None), table["rows"], "{table}");
    }

    let refusal = |frame: PolarsResult<LazyFrame>| frame.err().unwrap().to_string();
    assert_contains(&refusal(foresight::scan(&store, "instance", None)), &["mean `instances`"]);
    assert_contains(&refusal(foresight::scan(&store, "instances", Some("v9"))), &["snapshot `v9`"]);
    let nowhere = foresight::scan(workspace.path("nowhere"), "instances", None);
    assert_contains(&refusal(nowhere), &["no run has finished"]);
}
