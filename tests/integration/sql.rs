//! `foresight sql` as an analyst uses it.

use std::fs::File;

use serde_json::json;

use crate::engine::numbers;
use crate::support::{Workspace, assert_contains, succeed};

#[test]
fn every_format_keeps_text_as_text() {
    let workspace = Workspace::new();
    let query =
        "SELECT '=1+1' AS formula, -1 AS n, ['a, b'] AS FAIL_TO_PASS, '<b>|' || chr(27) AS html";
    let print = |format| workspace.ok(["sql", query, "--format", format]).stdout;
    assert_eq!(print("csv"), "formula,n,FAIL_TO_PASS,html\n'=1+1,-1,\"[\"\"a, b\"\"]\",<b>|\x1b\n");
    assert_contains(&print("markdown"), &["| &lt;b&gt;\\|\u{fffd} |"]);
    assert!(!print("table").contains('\x1b'));
    let file = File::create(workspace.path("out.parquet")).unwrap();
    succeed(workspace.command().args(["sql", query, "--format", "parquet"]).stdout(file));
    let again = workspace
        .sql("SELECT formula, FAIL_TO_PASS, \"FAIL_TO_PASS\" AS quoted FROM 'out.parquet'");
    assert_eq!(again, [json!({"formula": "=1+1", "FAIL_TO_PASS": ["a, b"], "quoted": ["a, b"]})]);
}

#[test]
fn outside_files_join_the_stores_tables() {
    let workspace = numbers();
    workspace.ok(["run"]);
    workspace.write(
        "my notes.csv",
        "\u{feff}Review\r\n\r\ninstance_id;weight;sha\r\nn2;1,5;0123\r\nn3;;4567\r\n",
    );
    workspace.write("more.jsonl", "{\"id\": \"n2\", \"tags\": [\"a\"]}\r\n\r\n{\"id\": \"n3\"}");
    let query = "SELECT n * weight AS w, sha, tags FROM large JOIN 'my notes.csv' USING (instance_id) \
        JOIN more ON id = large.instance_id ORDER BY n";
    let rows =
        workspace.ok(["sql", query, "--table", "more=more.jsonl", "--format", "jsonl"]).stdout;
    assert_eq!(
        rows,
        "{\"w\":3.0,\"sha\":\"0123\",\"tags\":[\"a\"]}\n{\"w\":null,\"sha\":\"4567\",\"tags\":null}\n"
    );
    workspace.write("mixed.csv", "n\n9\n\"1,200\"\n10\n");
    let warning = workspace.ok(["sql", "SELECT max(n) FROM 'mixed.csv'"]).stderr;
    assert_contains(&warning, &["mixed.csv:3: \"1,200\" is not a number"]);
    workspace.write("bad.jsonl", "{\"a\": 1}\n{\"a\": }\n");
    assert_contains(&workspace.fails(["sql", "SELECT * FROM 'bad.jsonl'"]), &["bad.jsonl:2:"]);
}

#[test]
fn named_queries_take_parameters_and_read_views() {
    let workspace = numbers();
    workspace.ok(["run"]);
    workspace.write("queries/views/chosen.sql", "SELECT * FROM large WHERE kept");
    let query = "-- One row.\nSELECT n FROM chosen WHERE instance_id = {{ id | default('n2') }}";
    workspace.write("queries/reports/one.sql", query);
    assert_contains(&workspace.ok(["sql", "--named"]).stdout, &["One row."]);
    let one = |param: &str| {
        workspace.ok(["sql", "--named", "one", "--param", param, "--format", "csv"]).stdout
    };
    assert_eq!([one("id=n3"), one("id=x' OR '1'='1")], ["n\n3\n", "n\n"]);
    assert_contains(
        &workspace.fails(["sql", "--named", "one", "--param", "ids=n3"]),
        &["did you mean `id`"],
    );
}

#[test]
fn queries_cannot_write() {
    let workspace = Workspace::new();
    workspace.fails(["sql", "COPY (SELECT 1) TO 'copied.csv'"]);
    assert!(!workspace.path("copied.csv").exists());
}

#[test]
fn the_shell_completes_names_and_keeps_its_history() {
    let workspace = numbers();
    workspace.ok(["run"]);
    // The second session recalls the first one's query with the up arrow.
    let driver = r#"
import os, pty, sys
def session(keys, awaited):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(sys.argv[1], [sys.argv[1], "sql", "--cache", "cache"], {"TERM": "xterm"})
    def wait(text):
        seen = b""
        while text not in seen:
            seen += os.read(terminal, 1)
    wait(b"foresight> ")
    os.write(terminal, keys)
    wait(awaited)
    wait(b"foresight> ")
    os.write(terminal, b"\x04")
    assert os.waitpid(pid, 0)[1] == 0
session(b"SELECT sum(n) * 1111\rFROM numb\t;\r", b"6666")
session(b"\x1b[A\r", b"6666")
"#;
    let mut python = std::process::Command::new("timeout");
    succeed(
        python
            .args(["60", "python3", "-c", driver])
            .arg(crate::support::binary())
            .current_dir(workspace.path("")),
    );
    assert_contains(&workspace.read("cache/sql_history"), &["FROM numbers"]);
}

#[test]
fn a_projects_dictionary_goes_over_the_built_in_one() {
    let workspace = Workspace::with_demo();
    workspace.write("queries/dictionary.toml", "[tables]\n[columns]\nrepo = 'Ours'");
    workspace.ok(["export", "out"]);
    let described = workspace.ok(["sql", "--format", "markdown", "DESCRIBE instances"]).stdout;
    for text in [described, workspace.read("out/README.md")] {
        assert_contains(&text, &["| Ours |", "| Days from PR1 to PR2 |"]);
    }
}

#[test]
fn an_empty_answer_points_to_its_parameters() {
    let workspace = Workspace::with_demo();
    let note = |repo: &str| {
        let query = "SELECT repo FROM instances WHERE repo <> '' AND repo LIKE {{ repo }}";
        workspace.ok(["sql", query, "--param", &format!("repo={repo}")]).stderr
    };
    assert_contains(&note("typo"), &["no rows", "repo=typo"]);
    assert_eq!(note("%"), "");
}

#[test]
fn no_value_of_a_csv_changes_in_silence() {
    let workspace = Workspace::new();
    let read = |text: &str| {
        workspace.write("f.csv", text);
        workspace.ok(["sql", "SELECT * FROM 'f.csv'", "--format=csv"])
    };
    for (text, rows, warning) in [
        ("python\n3.10\n3.1\n", "python\n3.10\n3.1\n", "f.csv:2: \"3.10\" may be a version"),
        ("python\n3.10\n3.11\n", "python\n3.10\n3.11\n", "may be a version"),
        (
            "id;n\na;1 200\nTotal;1 200\n",
            "id,n\na,1 200\nTotal,1 200\n",
            "f.csv:3: this looks like a row of totals",
        ),
        ("n\n1 200\n", "n\n1 200\n", "is not a number"),
        ("id;n\na;12.000\nb;5\n", "id,n\na,12.000\nb,5\n", "may have a thousands separator"),
        (",n\n0,1.5\n1,2\n", "column0,n\n0,1.5\n1,2.0\n", ""),
    ] {
        let output = read(text);
        assert_eq!(output.stdout, rows);
        assert_contains(&output.stderr, &[warning]);
    }
}

#[test]
fn json_and_dates_have_their_usual_functions() {
    let workspace = Workspace::new();
    let query = r#"
        SELECT json_extract(j, '$.a[1]') AS raw, json_extract_string(j, '$.a[1].b') AS text,
            json_extract_string(j, 'absent') AS absent, json_keys(j) AS keys, json_valid('{') AS valid,
            json_array_length(json_extract(j, 'a')) AS length, json_elements('["x", 2]') AS elements,
            [year(t), quarter(t), month(t), week(t), day(t), dayofweek(t), hour(t)] AS parts,
            date_diff('month', DATE '2023-12-31', t) AS months, date_diff('day', '2024-03-01', t) AS days
        FROM (SELECT '{"a": [1, {"b": "c"}]}' AS j, TIMESTAMP '2024-02-29 13:00:00' AS t)"#;
    let expected = json!({
        "raw": r#"{"b":"c"}"#, "text": "c", "absent": null, "keys": ["a"], "valid": false, "length": 2,
        "elements": ["x", "2"], "parts": [2024, 1, 2, 9, 29, 4, 13], "months": 2, "days": -1,
    });
    assert_eq!(workspace.sql(query), [expected]);
    assert_contains(&workspace.fails(["sql", "SELECT json_keys('{')"]), &["is not JSON"]);
}
