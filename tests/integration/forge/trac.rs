//! Against a real Trac.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::Project;
use super::server::{Reply, Server};
use crate::support::{assert_contains, project_root, python_clients, succeed};

struct Trac {
    process: Child,
    url: String,
}

impl Trac {
    fn start(project: &Project, culprit: &str) -> Self {
        let mut process = Command::new(python_clients("trac").join("python"))
            .arg(project_root().join("tests/clients/trac_site.py"))
            .arg(project.workspace.path("trac"))
            .arg(culprit)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { process, url: line.expect("Trac did not start").unwrap() }
    }
}

impl Drop for Trac {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn history() -> (Project, String) {
    let project = Project::new();
    project.change("Fixed #1 -- Added a parser.", "parse", "text.strip()");
    let culprit = project.change("Fixed #2 -- Added a splitter.", "split", "text.split()");
    project.change("Fixed #3 -- Handled None in the parser.", "parse", "(text or '').strip()");
    project.change("Fixed #4 -- Guarded the caller.", "guard", "text or None");
    project.change("Fixed #99 -- Closed a ticket that was deleted.", "other", "text");
    (project, culprit)
}

fn site(url: &str) -> String {
    format!("params.trac_sites={{'acme/widget' = '{url}'}}")
}

#[test]
#[ignore = "needs large Python clients"]
fn tickets_give_numbers_edges_and_threads() {
    let (project, culprit) = history();
    let trac = Trac::start(&project, &culprit);
    let site = site(&trac.url);
    let run = succeed(&mut project.run(&[&site, "params.trac=true"]));
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    // What was fetched serves a run with Trac off.
    drop(trac);
    succeed(&mut project.run(&[&site]));

    assert_eq!(
        project.lines("SELECT number, title, author, labels FROM tickets WHERE number IN (3, 99)"),
        [r#"3|Crash on "None", déjà vu|reporter|["defect","Parser"]"#]
    );
    assert_eq!(project.edges("reference"), ["2|4|regression"]);
    assert_eq!(
        project.lines("SELECT issue_text FROM pr1_reports ORDER BY 1"),
        ["Add a parser\n\nPlease parse text.", "Add a splitter"]
    );
    let comments = "SELECT unnest(pr_comments) AS c FROM threads WHERE instance_id = 'widget__1-3'";
    let comments = project.workspace.column(comments);
    let said = comments.iter().map(|c| {
        format!("{} {} {} {} {}", c["role"], c["number"], c["author"], c["created_at"], c["body"])
    });
    assert_eq!(
        said.collect::<Vec<_>>(),
        [
            r#""introducer" 1 "reporter" "2024-03-01T00:00:00Z" "Add a parser\n\nPlease parse text.""#,
            r#""introducer" 1 "triager" "2024-03-01T02:00:00Z" "Accepted if a < b & c.\n\nif x:\n    print(\"<ul>\")""#,
            r#""fixer" 3 "reporter" "2024-03-03T00:00:00Z" "Crash on \"None\", déjà vu\n\nIt raises,\nevery time.""#,
            r#""fixer" 3 "user" "2024-03-03T01:00:00Z" "- on Linux\n- on macOS""#,
        ]
    );
    assert!(comments.iter().all(|comment| comment["kind"] == "trac_ticket"));
    assert!(comments[1]["url"].as_str().unwrap().ends_with("/ticket/1#comment:2"));
}

#[test]
fn trac_is_asked_only_when_turned_on_and_an_error_page_is_no_ticket() {
    let (project, _) = history();
    let server = Server::start(|_| Reply::new(200, "<html><body>Are you a robot?</body></html>"));
    succeed(&mut project.run(&[&site(&server.url)]));
    assert!(server.requests().is_empty());

    let run = succeed(&mut project.run(&[&site(&server.url), "params.trac=true"]));
    assert_contains(&run.stderr, &["not a Trac query"]);
    assert_eq!(
        project.lines("SELECT instance_id, status, pr_comments FROM threads"),
        ["widget__1-3|failed|null"]
    );
}
