//! A Podman store that holds only a base image, and that goes when its test ends.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Daemon, Workspace, free_port, project_root, shared_dir, succeed, wait_until};

pub const BASE: &str = "localhost/foresight-test-base:1";

pub struct Site {
    dir: TempDir,
    /// Podman wants a short path for this.
    run: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let dir = tempfile::tempdir_in(shared_dir("images")).unwrap();
        let site = Self { dir, run: tempfile::tempdir().unwrap() };
        let storage = format!(
            "[storage]\ndriver = 'overlay'\nrunroot = {:?}\ngraphroot = {store:?}\n\
             rootless_storage_path = {store:?}\n[storage.options.overlay]\nskip_mount_home = 'true'\n",
            site.run.path(),
            store = site.path("storage"),
        );
        fs::write(site.path("storage.conf"), storage).unwrap();
        let script = project_root().join("tests/integration/images/base.sh");
        let (base, archive) = (site.path("base"), site.path("base.tar"));
        succeed(Command::new("bash").arg(script).arg(&base));
        succeed(Command::new("tar").arg("-C").arg(base).arg("-cf").arg(&archive).arg("."));
        succeed(site.podman().arg("import").arg(archive).arg(BASE));
        site
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    fn within(&self, mut command: Command) -> Command {
        command.env("CONTAINERS_STORAGE_CONF", self.path("storage.conf"));
        command.env("APPTAINER_CACHEDIR", self.path("apptainer"));
        command.env_remove("CONTAINER_HOST").env_remove("CONTAINER_CONNECTION");
        command
    }

    pub fn podman(&self) -> Command {
        self.within(Command::new("podman"))
    }

    /// What it installs is kept for the next run of the tests.
    pub fn foresight(&self, workspace: &Workspace, words: &str) -> Command {
        let mut command = self.within(workspace.command());
        command.args(words.split(' ')).env("FORESIGHT_BASE_IMAGE", BASE);
        // An interpreter that is downloaded goes into an image at its path, which cannot be in /tmp.
        let cache = Some(shared_dir("images-cache")).filter(|cache| !cache.starts_with("/tmp"));
        let elsewhere = || dirs::home_dir().unwrap().join(".cache/foresight-tests");
        command.env("FORESIGHT_CACHE", cache.unwrap_or_else(elsewhere));
        command
    }

    /// What `script` prints in `image`, which has no network, and `folder` at `/mnt`.
    #[track_caller]
    pub fn shell(&self, image: &str, folder: PathBuf, script: &str) -> String {
        let mut podman = self.podman();
        podman.args(["run", "--rm", "--network=none", "--pull=never"]);
        podman.args(["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]);
        podman.arg(format!("--volume={}:/mnt:ro", folder.display()));
        succeed(podman.args([image, "bash", "-euc", script])).stdout
    }

    /// A registry on loopback, and its address.
    pub fn registry(&self) -> (Daemon, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let settings = format!(
            "version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\nhttp: {{addr: '{address}'}}\n\
             storage: {{filesystem: {{rootdirectory: {:?}}}}}\n",
            self.path("registry")
        );
        fs::write(self.path("registry.yml"), settings).unwrap();
        let mut serve = Command::new("docker-registry");
        serve.arg("serve").arg(self.path("registry.yml"));
        let daemon = Daemon::start(&mut serve, &self.path("registry.log"));
        wait_until("the registry listens", || TcpStream::connect(&address).is_ok());
        (daemon, address)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Without root, only Podman can remove its files.
        let _ = self.podman().args(["rmi", "--all", "--force"]).output();
    }
}
