//! A store on a real MinIO, and on a server that ignores conditions.

use std::fs;
use std::process::{Command, Stdio};

use crate::faults::quick_rows;
use crate::funnel::one_chain;
use crate::support::{
    Daemon, Output, Workspace, assert_contains, free_port, output, succeed, wait_until,
};

const STORE: &str = "s3://stores/team/one";
const SECRET: &str = "synthetic-secret";

struct Minio {
    endpoint: String,
    _daemon: Daemon,
    home: Workspace,
}

impl Minio {
    fn start() -> Self {
        let (home, address) = (Workspace::new(), format!("127.0.0.1:{}", free_port()));
        fs::create_dir_all(home.path("disk/stores")).unwrap();
        let mut minio = Command::new("minio");
        minio
            .args(["server", "--address", &address])
            .arg(home.path("disk"))
            .env("HOME", home.path(""));
        minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CI_CD", "on")]);
        minio.envs([("MINIO_ROOT_USER", "synthetic"), ("MINIO_ROOT_PASSWORD", SECRET)]);
        let daemon = Daemon::start(&mut minio, &home.path("minio.log"));
        let endpoint = format!("http://{address}");
        wait_until("MinIO is ready", || {
            reqwest::blocking::get(format!("{endpoint}/minio/health/cluster"))
                .is_ok_and(|r| r.status().is_success())
        });
        Self { endpoint, _daemon: daemon, home }
    }

    fn has(&self, object: &str) -> bool {
        self.home.path(&format!("disk/stores/team/one/{object}/xl.meta")).exists()
    }
}

fn against(endpoint: &str, workspace: &Workspace, args: &[&str]) -> Command {
    let mut command = workspace.command();
    command.args(args).args(["--store", STORE]).env("AWS_ENDPOINT_URL", endpoint);
    command.envs([("AWS_ACCESS_KEY_ID", "synthetic"), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
    command
}

#[test]
#[ignore = "needs MinIO"]
fn the_funnel_runs_in_a_bucket_and_another_machine_reuses_it() {
    let (minio, workspace) = (Minio::start(), Workspace::new());
    let (_repo, repo) = one_chain(&workspace);
    succeed(&mut against(&minio.endpoint, &workspace, &["run", &repo]));
    assert!(minio.has("tables/executable.parquet") && !minio.has("lock"));

    let elsewhere = |args: &[&str]| {
        succeed(against(&minio.endpoint, &workspace, args).args(["--cache", "elsewhere"]))
    };
    elsewhere(&["run", "--set", "sample.seed=1", "--set", "pr1_runs.description=again"]);
    let query = "SELECT instance_id, attainability, rows_computed FROM executable, stage_runs \
        WHERE stage = 'executable' ORDER BY run_id";
    let expected =
        "instance_id,attainability,rows_computed\nstats__1-2,proven,1\nstats__1-2,proven,0\n";
    assert_eq!(elsewhere(&["sql", query, "--format", "csv"]).stdout, expected);

    elsewhere(&["store", "gc", "--keep", "1"]);
    assert!(minio.has("snapshots/00000003.json") && !minio.has("snapshots/00000002.json"));
    succeed(&mut against(&minio.endpoint, &workspace, &["store", "verify"]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_killed_writer_holds_the_bucket_against_others_and_loses_no_row() {
    let (minio, workspace) = (Minio::start(), quick_rows());
    let run = |cache: &str, rows: usize| {
        against(
            &minio.endpoint,
            &workspace,
            &["run", "--cache", cache, &format!("--set=params.rows={rows}")],
        )
    };
    let finished = || {
        let copy = fs::read_dir(workspace.path("first/stores")).ok()?.next()?.ok()?.path();
        Some(fs::read_to_string(copy.join("memo/split_diff.log")).ok()?.matches('\n').count())
    };
    let mut killed = run("first", 20_000).stderr(Stdio::null()).spawn().unwrap();
    wait_until("some rows are finished", || finished() > Some(10));
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_contains(
        &output(&mut run("second", 3)).stderr,
        &["the store is held by process", "lapses"],
    );

    let before = finished();
    succeed(&mut run("first", 3));
    let Output { stderr, .. } = succeed(&mut run("second", 5));
    assert!(!stderr.contains("to compute") && finished() == before, "{stderr}");
}

/// Stands before `endpoint` with S3's limits on one upload and on a copy, scaled down from 5 GB.
fn with_size_limits(endpoint: String) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let mut body = Vec::new();
            request.as_reader().read_to_end(&mut body).unwrap();
            let is_copy = request.headers().iter().any(|h| h.field.equiv("x-amz-copy-source"));
            if is_copy || body.len() > 9 << 20 {
                let refusal = "<Error><Code>EntityTooLarge</Code></Error>";
                request
                    .respond(tiny_http::Response::from_string(refusal).with_status_code(400))
                    .ok();
                continue;
            }
            let method = request.method().as_str().parse().unwrap();
            let onward = client.request(method, format!("{endpoint}{}", request.url())).body(body);
            let onward = (request.headers().iter())
                .fold(onward, |onward, h| onward.header(h.field.to_string(), h.value.as_str()));
            let reply = onward.send().unwrap();
            let header = |name| {
                tiny_http::Header::from_bytes(name, reply.headers().get(name)?.as_bytes()).ok()
            };
            let mut headers =
                Vec::from_iter(["etag", "last-modified"].into_iter().filter_map(header));
            // Each connection takes a thread of a small pool, so none is kept open.
            headers.push("connection: close".parse().unwrap());
            let (status, bytes) = (reply.status().as_u16(), reply.bytes().unwrap());
            let reply = tiny_http::Response::new(
                status.into(),
                headers,
                &bytes[..],
                Some(bytes.len()),
                None,
            );
            request.respond(reply.with_chunked_threshold(usize::MAX)).ok();
        }
    });
    url
}

#[test]
#[ignore = "needs MinIO"]
fn a_file_too_large_for_one_request_goes_up_in_parts() {
    let (minio, workspace) = (Minio::start(), quick_rows());
    let limited = with_size_limits(minio.endpoint.clone());
    let copy = |cache: &str| {
        let mut copies = fs::read_dir(workspace.path(cache).join("stores")).unwrap();
        copies.next().unwrap().unwrap().path()
    };
    let run =
        |rows: &str| succeed(&mut against(&limited, &workspace, &["run", "--cache=here", rows]));
    run("--set=params.rows=1");
    assert!(minio.has("tables/total.parquet"));

    let large = (0..=250).collect::<Vec<u8>>().repeat(72_000);
    fs::create_dir_all(copy("here").join("logs")).unwrap();
    fs::write(copy("here").join("logs/large"), &large).unwrap();
    run("--set=params.rows=2");
    succeed(&mut against(&minio.endpoint, &workspace, &["store", "verify", "--cache=there"]));
    assert!(fs::read(copy("there").join("logs/large")).unwrap() == large);
}

#[test]
fn a_server_that_ignores_conditions_is_refused() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", server.server_addr());
    let workspace = quick_rows();
    let (stderr, written) = std::thread::scope(|scope| {
        let serving = scope.spawn(|| {
            let mut written = Vec::new();
            for mut request in server.incoming_requests() {
                let mut sent = String::new();
                request.as_reader().read_to_string(&mut sent).unwrap();
                let key = sent.split("Key>").nth(1).unwrap_or_default();
                let body = match request.method() {
                    tiny_http::Method::Get => "<ListBucketResult></ListBucketResult>".to_owned(),
                    tiny_http::Method::Post => {
                        format!("<DeleteResult><Deleted><Key>{key}Key></Deleted></DeleteResult>")
                    }
                    _ => String::new(),
                };
                written.extend(
                    (*request.method() == tiny_http::Method::Put).then(|| request.url().to_owned()),
                );
                let tag: tiny_http::Header = "ETag: \"1\"".parse().unwrap();
                request.respond(tiny_http::Response::from_string(body).with_header(tag)).unwrap();
            }
            written
        });
        let stderr = output(&mut against(&endpoint, &workspace, &["run"])).stderr;
        server.unblock();
        (stderr, serving.join().unwrap())
    });
    assert_contains(&stderr, &["ignores If-None-Match", "hint: "]);
    assert!(written.iter().all(|url| url.contains(".probe")), "{written:?}");
}

#[test]
fn missing_credentials_and_other_schemes_are_refused_at_once() {
    let workspace = quick_rows();
    assert_contains(&workspace.fails(["run", "--store", STORE]), &["no credentials"]);
    assert_contains(&workspace.fails(["run", "--store", "gs://a/b"]), &["s3://BUCKET/PREFIX"]);
}
