//! Finds uv, or fetches it from the package index.

use std::fs;
use std::io::{Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use sha2::{Digest, Sha256};

use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::languages::environment::index::index_settings;
use crate::sandbox::files::lock;

/// The oldest uv with every option that is used here.
const OLDEST: semver::Version = semver::Version::new(0, 10, 0);

/// The release that is fetched.
const TESTED: &str = "0.13.15";

const DEFAULT_INDEX: &str = "https://pypi.org/simple";

pub fn program(context: &Context) -> Result<PathBuf> {
    static INSTALLED: OnceLock<Option<PathBuf>> = OnceLock::new();
    if let Some(program) = INSTALLED.get_or_init(installed) {
        return Ok(program.clone());
    }
    let fetched = std::path::absolute(context.cache_dir.join(format!("tools/uv-{TESTED}")))?;
    let _fetching = lock(&context.cache_dir.join("tools/uv.lock"))?;
    if !fetched.exists() {
        fetch(&fetched).map_err(|error| {
            problem(
                format!("uv {OLDEST} or later is needed, and fetching it failed: {error:#}"),
                "install it with `pip install --upgrade uv`",
            )
        })?;
    }
    Ok(fetched)
}

/// The program itself, since a version manager's shim cannot run in the sandbox. The one that the
/// wheel depends on comes first: it lies beside this executable, in a folder that need not be on PATH.
pub fn installed() -> Option<PathBuf> {
    let is_script = |path: &Path| {
        let mut start = [0; 2];
        fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && &start == b"#!"
    };
    let stdout = |program: &Path, args: &[&str]| {
        let output = process::Command::new(program).args(args).output().ok()?;
        Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
    };
    let behind_shim = std::iter::once_with(|| stdout(Path::new("pyenv"), &["which", "uv"]));
    let executable = std::env::current_exe().and_then(fs::canonicalize);
    let beside = executable.map(|path| path.with_file_name("uv")).into_iter();
    let on_path = which::which_all("uv").into_iter().flatten();
    beside.chain(on_path).chain(behind_shim.flatten().map(PathBuf::from)).find_map(|path| {
        let path = path.canonicalize().ok().filter(|path| !is_script(path))?;
        let version: semver::Version =
            stdout(&path, &["--version"])?.split(' ').nth(1)?.parse().ok()?;
        (version >= OLDEST).then_some(path)
    })
}

fn fetch(destination: &Path) -> Result<()> {
    let settings = index_settings();
    let index = settings.get("UV_DEFAULT_INDEX").map_or(DEFAULT_INDEX, String::as_str);
    let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(300)).build()?;
    let request = client.get(format!("{}/uv/", index.trim_end_matches('/')));
    let response = request.header("Accept", "text/html").send()?.error_for_status()?;
    let base = response.url().clone();
    let page = response.text()?;

    let arch = std::env::consts::ARCH;
    let platform = match std::env::consts::OS {
        "macos" => ["macosx", if arch == "aarch64" { "arm64" } else { arch }],
        _ => ["manylinux", arch],
    };
    let links = page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let link = links
        .filter(|link| link.contains(&format!("uv-{TESTED}-py3")))
        .find(|link| platform.iter().all(|part| link.contains(part)))
        .context("the index has no wheel for this platform")?;
    let url = base.join(&html_escape::decode_html_entities(link))?;
    let wheel = client.get(url.clone()).send()?.error_for_status()?.bytes()?;
    if let Some(expected) = url.fragment().and_then(|hash| hash.strip_prefix("sha256=")) {
        ensure!(hex::encode(Sha256::digest(&wheel)) == expected, "its checksum is wrong");
    }

    let mut archive = zip::ZipArchive::new(Cursor::new(wheel))?;
    let partial = destination.with_extension("partial");
    let mut program = archive.by_name(&format!("uv-{TESTED}.data/scripts/uv"))?;
    std::io::copy(&mut program, &mut fs::File::create(&partial)?)?;
    fs::set_permissions(&partial, fs::Permissions::from_mode(0o755))?;
    Ok(fs::rename(partial, destination)?)
}
