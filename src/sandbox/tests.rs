//! These need a working bubblewrap, and fail without one.

use std::fs;
use std::net::TcpListener;

use tempfile::TempDir;

use super::*;

struct Bed {
    dir: TempDir,
    sandbox: Sandbox,
}

impl Bed {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("tree")).unwrap();
        let (store_dir, cache_dir) = (dir.path().join("store"), dir.path().join("cache"));
        let context = Context { store_dir, cache_dir, jobs: 1, isolation: serde_json::Value::Null };
        Self { sandbox: Sandbox::choose(&context, false).unwrap(), dir }
    }

    fn shell(&self, script: &str) -> Command {
        Command::new(["bash", "-c", script], &self.dir.path().join("tree"))
    }

    fn run(&self, command: &Command) -> (Exit, String) {
        let mut log = Vec::new();
        let exit = self.sandbox.run(command, &mut log).unwrap();
        (exit, String::from_utf8_lossy(&log).into_owned())
    }
}

#[test]
fn only_the_tree_and_tmp_can_be_written() {
    let bed = Bed::new();
    let shared = bed.dir.path().join("shared");
    fs::create_dir(&shared).unwrap();
    let mut command = bed
        .shell("for d in / /etc /opt/shared /tmp $PWD; do touch $d/f 2>/dev/null && echo $d; done");
    command.read_only(&shared, "/opt/shared");
    assert_eq!(bed.run(&command).1, "/tmp\n/testbed\n");
    assert!(bed.dir.path().join("tree/f").exists() && !shared.join("f").exists());
}

#[test]
fn the_hosts_files_and_variables_are_out_of_view() {
    let bed = Bed::new();
    let outside = bed.dir.path().join("outside");
    fs::write(&outside, "").unwrap();
    let mut command = bed.shell("test -e \"$0\" || echo hidden; id -un; compgen -e | xargs");
    command.args.push(outside.display().to_string());
    assert_eq!(bed.run(&command).1, "hidden\ntester\nHOME LANG PATH PWD SHLVL TZ\n");
}

#[test]
fn a_folder_in_view_can_be_hidden() {
    let bed = Bed::new();
    let (visible, inner) = (bed.dir.path().join("a"), bed.dir.path().join("a/b"));
    fs::create_dir_all(inner.join("c")).unwrap();
    let mut command = bed.shell(&format!("ls {}", inner.display()));
    command.read_only(&visible, &visible);
    assert_eq!(bed.run(&command).1, "c\n");
    command.hide(&inner);
    assert_eq!(bed.run(&command).1, "");
}

#[test]
fn the_hosts_network_is_out_of_reach() {
    let bed = Bed::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let command = bed.shell(&format!("echo > /dev/tcp/127.0.0.1/{port}"));
    assert!(bed.run(&command).1.contains("Connection refused"));
}

#[test]
fn no_process_outlives_its_command() {
    let bed = Bed::new();
    // The stray holds a lock for as long as it lives.
    let stray = "setsid flock held sh -c 'touch up; sleep 600' >/dev/null 2>&1 & \
                 until test -e up; do sleep 0.01; done";
    let mut command = bed.shell(stray);
    assert_eq!(bed.run(&command).0, Exit::Code(0));
    let held = bed.dir.path().join("tree/held");
    fs::File::open(&held).unwrap().lock().unwrap();

    command.args[2] += "; sleep 600";
    command.limits.time = Duration::from_millis(500);
    assert_eq!(bed.run(&command).0, Exit::TimedOut);
    fs::File::open(&held).unwrap().lock().unwrap();
}

#[test]
fn output_is_cut_at_its_limit() {
    let bed = Bed::new();
    let mut command = bed.shell("head -c 3000000 /dev/zero; exit 3");
    command.limits.output_bytes = 1000;
    let (exit, log) = bed.run(&command);
    assert_eq!(exit, Exit::Code(3));
    assert_eq!(log.trim_start_matches('\0'), "\n[output past the limit is left out]\n");
    assert_eq!(log.matches('\0').count(), 1000);
}

#[test]
fn an_endless_report_ends_its_runner() {
    struct Patient;
    impl Listener for Patient {
        fn line(&mut self, _: &[u8]) {}

        fn deadline(&self) -> std::time::Instant {
            std::time::Instant::now() + std::time::Duration::from_secs(60)
        }
    }
    let bed = Bed::new();
    let exit = bed.sandbox.listen(&bed.shell("cat /dev/zero"), &mut Vec::new(), &mut Patient);
    assert_eq!(exit.unwrap(), Exit::OverLimit("output"));
}

#[test]
fn memory_is_limited_for_one_process_and_for_all_together() {
    let bed = Bed::new();
    // dd fills its buffer, and keeps it while the pipe is full.
    let hold = |megabytes| format!("dd if=/dev/zero bs={megabytes}M count=1 | sleep 600");
    let mut one = bed.shell("dd if=/dev/zero of=/dev/null bs=100M count=1");
    one.limits.memory_bytes = 64 << 20;
    assert!(bed.run(&one).1.contains("memory exhausted"));
    let mut several = bed.shell(&format!("{0} & {0} & {0}", hold(30)));
    several.limits.memory_bytes = 64 << 20;
    assert_eq!(bed.run(&several).0, Exit::OverLimit("memory"));
}
