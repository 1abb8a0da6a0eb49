use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::server::{Reply, Request, Server};
use super::{Project, graphql};
use crate::support::{assert_contains, output, succeed};

const TOKEN: &str = "ghp_synthetic0123456789";

fn day(day: u32) -> String {
    format!("2024-03-{day:02}T00:00:00Z")
}

fn post(kind: &str, repo: &str, number: u32, title: &str, created: u32, more: Value) -> Value {
    let mut post = json!({
        "__typename": kind, "id": format!("{repo}{number}"), "number": number, "title": title, "body": null,
        "url": format!("https://github.com/{repo}/issues/{number}"), "author": {"login": "author"},
        "createdAt": day(created), "repository": {"nameWithOwner": repo, "isPrivate": false},
        "reactions": {"totalCount": 0},
    });
    post.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    post
}

fn pull(number: u32, title: &str, sha: &str, merged: u32, more: Value) -> Value {
    let mut pull = post("PullRequest", "acme/widget", number, title, merged - 1, more);
    pull["mergeCommit"] = json!({ "oid": sha });
    (pull["mergedAt"], pull["updatedAt"]) = (day(merged).into(), day(merged).into());
    pull
}

fn comment(body: &str, on: u32) -> Value {
    json!({"author": {"login": "reviewer"}, "url": format!("https://github.com/c/{on}"), "createdAt": day(on), "body": body})
}

fn cross_reference(source: &Value, on: u32) -> Value {
    let is_foreign = source["repository"]["nameWithOwner"] != "acme/widget";
    json!({"__typename": "CrossReferencedEvent", "createdAt": day(on), "source": source, "isCrossRepository": is_foreign})
}

type Fault = Box<dyn FnMut(&Request, &Value) -> Option<Reply> + Send>;

/// #1 is a rebased series of three, which #3 fixes. #2 is named by an issue that #4 closes. #5 is in no chain.
struct Fixture {
    project: Project,
    server: Server,
    world: Arc<Mutex<Vec<Value>>>,
    /// May answer in place of the true reply.
    fault: Arc<Mutex<Fault>>,
}

impl Fixture {
    fn new() -> Self {
        let project = Project::new();
        let subjects = ["Add a parser", "Strip what is parsed", "Add a printer"];
        project.change(subjects[0], "parse", "text");
        project.change(subjects[1], "parse", "text.strip()");
        let shas = [
            project.change(subjects[2], "show", "repr(text)"),
            project.change("Add a splitter", "split", "text.split()"),
            project.change("Handle None", "parse", "(text or '').strip()"),
            project.change("Guard the caller", "guard", "text or None"),
            project.repo.commit("Describe it", &[("README.md", "Widgets\n")]),
        ];
        let issue =
            |repo, number, title, created, more| post("Issue", repo, number, title, created, more);
        let edits = |old: &str, new: &str, created| json!([{"editedAt": day(20), "diff": new}, {"editedAt": day(created), "diff": old}]);
        let wish = issue(
            "acme/widget",
            10,
            "Parsing wanted",
            1,
            json!({
                "body": "Now it crashes on None", "lastEditedAt": day(20),
                "userContentEdits": edits("Please parse text", "Now it crashes on None", 1),
            }),
        );
        let crash = issue(
            "acme/widget",
            11,
            "None crashes",
            5,
            json!({
                "body": "It raises", "labels": [{"name": "bug"}], "reactions": {"totalCount": 7},
                "comments": [comment("Me too", 5), comment("And me", 6), comment("Thanks", 7)],
            }),
        );
        let bisected = issue("acme/widget", 12, "Caller fails", 6, json!({}));
        let mentioned = issue("acme/widget", 13, "Tracking", 2, json!({}));
        let downstream = issue("other/app", 2, "Upgrade broke us", 5, json!({}));
        let mut secret = issue("other/secret", 1, "Confidential plans", 5, json!({}));
        secret["repository"]["isPrivate"] = true.into();
        let renamed = json!({"__typename": "RenamedTitleEvent", "createdAt": day(20), "previousTitle": "Parse and print"});
        let mut ghost = comment("From a deleted account", 3);
        ghost["author"] = Value::Null;
        let mut draft = comment("Unsent", 4);
        draft["state"] = "PENDING".into();
        let pulls = [
            pull(
                1,
                "Parse and print (broken on None)",
                &shas[0],
                4,
                json!({
                    "body": "Adds both. Edit: fixed by #3", "lastEditedAt": day(20),
                    "userContentEdits": edits("Adds both.", "Adds both. Edit: fixed by #3", 3),
                    "labels": [{"name": "feature"}, {"name": "parser"}, {"name": "printer"}],
                    "commits": subjects.map(|subject| json!({"commit": {"messageHeadline": subject}})),
                    "closingIssuesReferences": [wish],
                    "timelineItems": [cross_reference(&downstream, 5), null, cross_reference(&secret, 5), renamed],
                    "comments": [comment("First", 1), ghost, comment("Broke None", 9)],
                    "reviews": [comment("", 2), comment("Looks right", 4), draft],
                    "reviewThreads": [{
                        "__typename": "PullRequestReviewThread", "id": "thread",
                        "comments": [comment("Why strip?", 2), comment("Spaces", 2), comment("Fine", 2)],
                    }],
                }),
            ),
            pull(
                2,
                "Split",
                &shas[1],
                5,
                json!({
                    "author": null, "body": "Written later", "lastEditedAt": day(20),
                    "userContentEdits": [{"editedAt": day(20), "diff": "Written later"}, {"editedAt": day(4), "deletedAt": day(21), "diff": "deleted"}],
                    "timelineItems": [cross_reference(&bisected, 6)],
                }),
            ),
            pull(
                3,
                "Fix None",
                &shas[2],
                6,
                json!({
                    "body": "Regression from #1. See #13 and #99.\r\n<!-- e.g. #12 -->",
                    "closingIssuesReferences": [crash], "comments": [comment("Thanks for fixing", 6)],
                }),
            ),
            pull(
                4,
                "Fix the caller",
                &shas[3],
                7,
                json!({ "closingIssuesReferences": [bisected] }),
            ),
            pull(5, "Describe it", &shas[4], 8, json!({ "comments": [comment("Unneeded", 8)] })),
        ];
        let items = pulls.into_iter().chain([wish, crash, bisected, mentioned, downstream, secret]);
        let world = Arc::new(Mutex::new(items.collect::<Vec<_>>()));
        let fault = Arc::new(Mutex::new(Box::new(|_: &Request, _: &Value| None) as Fault));
        let (served, faulty) = (world.clone(), fault.clone());
        let server = Server::start(move |request| {
            let truth = graphql::execute(&served.lock().unwrap(), &request.body);
            faulty.lock().unwrap()(request, &truth).unwrap_or(Reply::new(200, truth))
        });
        Self { project, server, world, fault }
    }

    fn misbehave(&self, fault: impl FnMut(&Request, &Value) -> Option<Reply> + Send + 'static) {
        *self.fault.lock().unwrap() = Box::new(fault);
    }

    fn run(&self, settings: &[&str]) -> Command {
        let mut command = self.project.run(settings);
        command
            .env("GITHUB_TOKEN", TOKEN)
            .env("GITHUB_API_URL", format!("{}/api/v3/", self.server.url));
        command
    }

    /// The variable `name` of each query called `operation` since the last look.
    fn asked(&self, operation: &str, name: &str) -> Vec<Value> {
        let requests = self.server.requests().into_iter().filter(|request| is(request, operation));
        requests.map(|request| request.body["variables"][name].clone()).collect()
    }

    fn numbers(&self) -> Vec<String> {
        self.project.lines("SELECT number FROM pull_requests ORDER BY number")
    }

    fn store_holds(&self, text: &str) -> bool {
        let files =
            walkdir::WalkDir::new(self.project.workspace.path("data/store")).into_iter().flatten();
        let mut contents = files.filter_map(|file| std::fs::read(file.path()).ok());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

fn is(request: &Request, operation: &str) -> bool {
    request.body["query"].as_str().unwrap().starts_with(&format!("query {operation}"))
}

#[test]
fn pull_requests_number_the_changes_and_give_the_cards_threads() {
    let fixture = Fixture::new();
    let project = &fixture.project;
    succeed(&mut fixture.run(&[]));

    assert_eq!(
        project.lines("SELECT pr, cardinality(commits) AS n, title, body FROM changes WHERE pr < 3 ORDER BY pr"),
        ["1|3|Parse and print|Adds both.", "2|1|Split|"]
    );
    assert_eq!(
        project.lines("SELECT labels, current_body, edited_at > merged_at AS late, closes FROM pull_requests WHERE number = 1"),
        [r#"["feature","parser","printer"]|Adds both. Edit: fixed by #3|true|[10]"#]
    );
    assert_eq!(project.edges("reference"), ["1|3|regression", "2|4|followup"]);
    assert_eq!(
        project.lines("SELECT issue_text FROM pr1_reports WHERE issue_text IS NOT NULL"),
        ["Parsing wanted\n\nPlease parse text"]
    );

    let thread =
        &project.workspace.sql("SELECT * FROM threads WHERE instance_id = 'widget__1-3'")[0];
    let summary = |column: &str, fields: &[&str]| -> Vec<String> {
        let line = |item: &Value| {
            fields.iter().map(|&field| item[field].to_string()).collect::<Vec<_>>().join(" ")
        };
        thread[column].as_array().unwrap().iter().map(|item| line(item).replace('"', "")).collect()
    };
    assert_eq!(
        summary("pr_comments", &["role", "kind", "number", "type", "author", "body"]),
        [
            "introducer pr 1 comment reviewer First",
            "introducer pr 1 review_comment reviewer Why strip?",
            "introducer pr 1 review_comment reviewer Spaces",
            "introducer pr 1 review_comment reviewer Fine",
            "introducer pr 1 comment null From a deleted account",
            "introducer pr 1 review reviewer Looks right",
            "introducer pr 1 comment reviewer Broke None",
            "fixer pr 3 comment reviewer Thanks for fixing",
        ]
    );
    assert_eq!(
        summary("pr_comments", &["url", "created_at"])[0],
        format!("https://github.com/c/1 {}", day(1))
    );
    assert_eq!(
        summary(
            "linked_issues",
            &["role", "ref_type", "repo", "number", "title", "labels", "reactions"]
        ),
        [
            "introducer closes acme/widget 10 Parsing wanted [] 0",
            "introducer cross-referenced other/app 2 Upgrade broke us [] 0",
            "fixer closes acme/widget 11 None crashes [bug] 7",
            "fixer mentions acme/widget 13 Tracking [] 0",
        ]
    );
    assert_eq!(thread["linked_issues"][2]["comments"][2]["body"], "Thanks");
    assert_eq!(thread["pr2_issue_text"], "None crashes\n\nIt raises");
    assert!(fixture.store_holds("Upgrade broke us"));
    for text in [TOKEN, "Confidential plans", "Unneeded"] {
        assert!(!fixture.store_holds(text), "{text}");
    }
    for request in fixture.server.requests() {
        assert_eq!(request.path, "/api/graphql");
        assert_eq!(request.authorization, Some(format!("Bearer {TOKEN}")));
    }
}

#[test]
fn later_runs_ask_only_for_news_and_need_no_token() {
    let fixture = Fixture::new();
    let everything = || fixture.project.lines("SELECT * FROM threads ORDER BY instance_id");
    succeed(fixture.run(&[]).env("GITHUB_TOKEN", " "));
    succeed(&mut fixture.run(&["params.github=false"]));
    assert!(fixture.server.requests().is_empty());
    assert_eq!(fixture.project.lines("SELECT DISTINCT pr_comments FROM threads"), ["null"]);

    succeed(&mut fixture.run(&["params.github=true"]));
    let first = everything();
    fixture.server.requests();
    succeed(&mut fixture.run(&[]));
    assert_eq!(fixture.server.requests().len(), 1);
    succeed(fixture.run(&[]).env_remove("GITHUB_TOKEN"));
    assert!(fixture.server.requests().is_empty());
    assert_eq!(everything(), first);

    {
        let fix = &mut fixture.world.lock().unwrap()[2];
        fix["updatedAt"] = day(25).into();
        fix["comments"] = json!([comment("Released today", 25)]);
    }
    succeed(&mut fixture.run(&[]));
    assert_eq!(fixture.asked("Thread", "number"), [3]);
    let updated = everything();
    assert_contains(&updated[0], &["Released today"]);

    fixture.world.lock().unwrap().clear();
    succeed(&mut fixture.run(&["params.refetch=true"]));
    assert!(fixture.asked("Thread", "number").contains(&json!(11)));
    assert_eq!(everything(), updated);
    succeed(&mut fixture.run(&[]));
    assert!(fixture.asked("Thread", "number").is_empty());
}

#[test]
fn waits_out_limits_and_passing_faults() {
    let fixture = Fixture::new();
    let limited =
        json!({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]});
    let mut faults = vec![
        // The reset is in 2033 by our clock, and now by the server's.
        Reply::new(200, limited)
            .header("x-ratelimit-remaining", 0)
            .header("x-ratelimit-reset", 2_000_000_000)
            .header("date", "Wed, 18 May 2033 03:33:20 GMT"),
        Reply::new(403, json!({"message": "You have exceeded a secondary rate limit"}))
            .header("retry-after", 0),
        Reply::new(200, r#"{"data": {"repos"#).cut_short(100),
        Reply::new(502, "<html>Unicorn</html>"),
        Reply::new(200, json!({"data": null, "errors": [{"message": "Something went wrong"}]})),
        Reply::new(200, "<html>A proxy's page</html>"),
    ]
    .into_iter();
    fixture.misbehave(move |_, _| faults.next());
    let run = succeed(fixture.run(&[]).args(["--until", "pull_requests"]));
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    assert_eq!(fixture.asked("Pulls", "size")[..7], [50, 50, 50, 50, 16, 5, 5]);
    assert_eq!(fixture.numbers(), ["1", "2", "3", "4", "5"]);
}

#[test]
fn resumes_after_a_cut() {
    let fixture = Fixture::new();
    let run = || succeed(fixture.run(&[]).args(["--until", "pull_requests"]));
    fixture.misbehave(|request, _| {
        let is_later_page = request.body["variables"]["after"].is_string();
        is_later_page.then(|| Reply::new(429, "later").header("retry-after", 86_400))
    });
    assert_contains(&run().stderr, &["warning: acme/widget", "429"]);
    assert_eq!(fixture.numbers(), ["4", "5"]);

    let journal = "data/store/raw/github/acme%2Fwidget/pulls.jsonl";
    let workspace = &fixture.project.workspace;
    workspace.write(journal, workspace.read(journal) + "\n{\"pulls\": [{\"numb");
    fixture.misbehave(|_, _| None);
    fixture.server.requests();
    run();
    assert_eq!(fixture.asked("Pulls", "after"), [json!("2"), json!("4"), Value::Null]);
    assert_eq!(fixture.numbers(), ["1", "2", "3", "4", "5"]);
}

#[test]
fn a_partial_answer_is_never_kept() {
    let fixture = Fixture::new();
    let broken =
        || json!([{"type": "SERVICE_UNAVAILABLE", "message": "Try later", "path": ["repository"]}]);
    fixture.misbehave(move |request, truth| {
        let mut reply = truth.clone();
        reply["errors"] = broken();
        let is_hit = is(request, "Pulls") && truth.to_string().contains("Fix the caller")
            || is(request, "Thread") && truth.to_string().contains("Thanks for fixing");
        is_hit.then(|| Reply::new(200, reply).header("retry-after", 0))
    });
    assert_contains(&succeed(&mut fixture.run(&[])).stderr, &["Try later"]);
    assert_eq!(fixture.numbers(), ["1", "2", "3", "5"]);
    let statuses = || fixture.project.lines("SELECT instance_id, status FROM threads ORDER BY 1");
    assert_eq!(statuses(), ["widget__1-3|failed"]);

    fixture.misbehave(|_, _| None);
    succeed(&mut fixture.run(&[]));
    assert_eq!(statuses(), ["widget__1-3|done", "widget__2-4|done"]);
}

#[test]
fn the_token_stays_with_its_host_and_out_of_messages() {
    let fixture = Fixture::new();
    let elsewhere = Server::start(|_| Reply::new(404, "not here"));
    let moved = format!("{}/graphql", elsewhere.url);
    fixture.misbehave(move |request, _| {
        let location = if request.path == "/api/graphql" { "/moved" } else { &moved };
        Some(Reply::new(307, "").header("location", location))
    });
    succeed(fixture.run(&[]).args(["--until", "pull_requests"]));
    let carried = |server: &Server| {
        Vec::from_iter(server.requests().iter().map(|r| r.authorization.is_some()))
    };
    assert_eq!((carried(&fixture.server), carried(&elsewhere)), (vec![true, true], vec![false]));

    fixture.misbehave(|_, _| {
        Some(Reply::new(401, json!({"message": format!("Bad credentials {TOKEN}")})))
    });
    let refused = output(&mut fixture.run(&[]));
    assert_eq!(refused.code, Some(1));
    assert_contains(&refused.stderr, &["Bad credentials [token]", "hint: renew the token"]);
    assert!(!refused.stderr.contains(TOKEN) && !fixture.store_holds(TOKEN));

    fixture.misbehave(|_, _| Some(Reply::new(200, "{").cut_short(1 << 30)));
    let oversized = succeed(fixture.run(&[]).args(["--until", "pull_requests"]));
    assert_contains(&oversized.stderr, &["larger than"]);
}

#[test]
fn a_repository_that_github_lacks_is_mined_from_git() {
    let fixture = Fixture::new();
    fixture.world.lock().unwrap().clear();
    assert_contains(&succeed(&mut fixture.run(&[])).stderr, &["GitHub has no acme/widget"]);
    assert_eq!(fixture.server.requests().len(), 1);
    assert_eq!(fixture.project.lines("SELECT count(*) FROM changes"), ["8"]);
}
