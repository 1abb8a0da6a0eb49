use std::io::Write;

use serde_json::{Value, json};

use super::Project;
use super::server::{Reply, Server};
use crate::support::{assert_contains, output, succeed};

const HOME: &str = "https://github.com/acme/widget";

/// #3 fixes #1, and #4 fixes #2.
fn history() -> (Project, [String; 4]) {
    let project = Project::new();
    let shas = [
        project.change("Serve files (#1)", "serve", "open(text)"),
        project.change("Redirect (#2)", "redirect", "'/' + text"),
        project.change("Check paths (#3)", "serve", "open(safe(text))"),
        project.change("Check targets (#4)", "redirect", "'/' + text.lstrip('/')"),
    ];
    (project, shas)
}

fn record(id: &str, aliases: &[&str], kind: &str, url: String) -> Value {
    json!({"id": id, "modified": "2024-04-01T00:00:00Z", "aliases": aliases, "references": [{"type": kind, "url": url}]})
}

fn chains(project: &Project) -> Vec<String> {
    project.lines(
        "SELECT c.instance_id, t.cve_ids, t.ghsa_ids FROM candidates c JOIN threads t USING (instance_id)
         WHERE c.mining_category = 'advisory' ORDER BY 1",
    )
}

#[test]
fn a_folder_and_a_zip_give_the_same_chains() {
    let (project, shas) = history();
    let yaml = format!(
        "\u{feff}id: PYSEC-2024-1\r\naliases:\r\n- CVE-2024-0001\r\nrelated: [CVE-2024-0009]\r\naffected:\r\n- ranges:\r\n  \
         - type: GIT\r\n    repo: https://github.com/former/name\r\n    events:\r\n    - introduced: 0\r\n    - fixed: {}\r\n",
        shas[2]
    );
    let mut withdrawn = record("GHSA-gone", &["CVE-2024-0002"], "FIX", format!("{HOME}/pull/4"));
    withdrawn["withdrawn"] = "2024-05-01T00:00:00Z".into();
    let others = json!([
        withdrawn,
        record("CVE-2024-0003", &[], "FIX", format!("{HOME}/commit/{}", "f".repeat(40))),
        record("CVE-2024-0004", &[], "FIX", "https://github.com/other/app/pull/4".into()),
    ]);
    let files = [
        ("widget/PYSEC-2024-1.yaml", yaml),
        (
            "GHSA-aaaa.json",
            record("GHSA-aaaa", &["CVE-2024-0001"], "PACKAGE", HOME.into()).to_string(),
        ),
        ("others.JSON", others.to_string()),
        ("config.yaml", "on: push\n".into()),
        ("broken.json", "{\"id\": \n".into()),
    ];
    let mut zip =
        zip::ZipWriter::new(std::fs::File::create(project.workspace.path("all.zip")).unwrap());
    for (name, text) in &files {
        project.workspace.write(&format!("records/{name}"), text);
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap();

    for place in ["all.zip", "records"] {
        let run = succeed(&mut project.run(&[&format!("params.advisories={place}")]));
        assert_contains(&run.stderr, &["broken.json", "line 2"]);
        assert_eq!(chains(&project), [r#"widget__1-3|["CVE-2024-0001"]|["GHSA-aaaa"]"#]);
        assert_eq!(
            project.lines("SELECT advisory_id, reason FROM advisories ORDER BY 1"),
            ["CVE-2024-0001|null", "CVE-2024-0003|fix_not_in_history"]
        );
    }

    let added = record("GHSA-bbbb", &[], "WEB", format!("{HOME}/commit/{}", &shas[3][..8]));
    project.workspace.write("records/new.json", added.to_string());
    succeed(&mut project.run(&["params.advisories=records"]));
    assert_eq!(project.edges("advisory"), ["1|3|advisory", "2|4|advisory"]);

    project.workspace.write("empty/notes.txt", "");
    for place in ["recrods", "empty", "records/broken.json"] {
        let run = output(&mut project.run(&[&format!("params.advisories={place}")]));
        assert_eq!(run.code, Some(1));
        assert_contains(&run.stderr, &[place, "hint: params.advisories"]);
    }
}

#[test]
fn follows_backports_titles_and_stated_introducers() {
    let (project, shas) = history();
    let release = project.change("Release (#5)", "version", "'1.0'");
    project.repo.git(&["tag", "1.0"]);
    project.change("Escape names, CVE-2024-0002 (#6)", "serve", "open(safe(escape(text)))");
    project.repo.git(&["checkout", "--quiet", "-b", "stable", &shas[1]]);
    project.repo.git(&["cherry-pick", "-x", &shas[3]]);
    let backport = project.repo.git(&["rev-parse", "HEAD"]);
    project.repo.git(&["checkout", "--quiet", "main"]);
    let introduced_by = |sha: &str| json!([{"package": {"name": "widget-kit"}, "ranges": [{"type": "GIT", "repo": HOME, "events": [{"introduced": sha}]}]}]);
    let mut first = record("CVE-2024-0001", &[], "FIX", format!("{HOME}/commit/{backport}"));
    first["affected"] = introduced_by(&shas[0]);
    let second = json!({"id": "CVE-2024-0002", "affected": introduced_by(&release)});
    project.workspace.write("records.json", json!({ "vulns": [first, second] }).to_string());

    succeed(&mut project.run(&["params.advisories=records.json"]));
    assert_eq!(project.edges("advisory")[..3], ["1|4|advisory", "2|4|advisory", "3|6|advisory"]);
    assert!(!project.edges("advisory").contains(&"5|6|advisory".to_owned()));
}

#[test]
fn pages_through_both_apis_and_outlasts_them() {
    let (project, shas) = history();
    let osv_record =
        record("PYSEC-1", &["CVE-2024-0001"], "FIX", format!("{HOME}/commit/{}", shas[2]));
    let osv = Server::start(move |request| match request.body["page_token"].as_str() {
        None => Reply::new(200, json!({ "next_page_token": "more" })),
        Some(_) => Reply::new(200, json!({ "vulns": [osv_record] })),
    });
    let ghsa = json!({"ghsa_id": "GHSA-bbbb", "cve_id": null, "withdrawn_at": null, "references": [format!("{HOME}/pull/4")]});
    let elsewhere = Server::start(move |_| Reply::new(200, json!([ghsa])));
    let link = format!(
        r#"</advisories?before=a>; rel="prev", <{}/advisories?after=b,c>; rel="next""#,
        elsewhere.url
    );
    let github = Server::start(move |request| match request.path.as_str() {
        "/graphql" => Reply::new(200, json!({"data": {"repository": null}})),
        _ => Reply::new(200, "[]").header("link", &link),
    });
    let run = |osv: &Server, github: &Server| {
        let mut command = project.run(&["params.advisories=osv,github"]);
        command.env("OSV_API_URL", &osv.url).env("GITHUB_API_URL", &github.url);
        succeed(command.env("GITHUB_TOKEN", "ghp_synthetic0123456789"))
    };
    let expected = [r#"widget__1-3|["CVE-2024-0001"]|[]"#, r#"widget__2-4|[]|["GHSA-bbbb"]"#];

    run(&osv, &github);
    assert_eq!(chains(&project), expected);
    let asked = &osv.requests()[0];
    assert_eq!(asked.body["package"], json!({"ecosystem": "PyPI", "name": "Widget_Kit"}));
    assert_eq!((asked.path.as_str(), &asked.authorization), ("/v1/query", &None));
    assert_eq!(
        github.requests()[1].path,
        "/advisories?ecosystem=pip&affects=Widget_Kit&per_page=100"
    );
    let followed = &elsewhere.requests()[0];
    assert_eq!((followed.path.as_str(), &followed.authorization), ("/advisories?after=b,c", &None));

    let down = Server::start(|_| Reply::new(503, "down").header("retry-after", 0));
    assert_contains(&run(&down, &down).stderr, &["warning: PyPI:Widget_Kit"]);
    assert_eq!(chains(&project), expected);
}
