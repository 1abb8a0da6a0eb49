//! The funnel and grading on a real slurmctld and slurmd, which the test starts on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, getuid};

use crate::eval::{BASE, GOLD, RIGHT, SLUGS, prediction, scored, slugify};
use crate::faults::quick_rows;
use crate::funnel::{one_chain, results};
use crate::support::{Daemon, Workspace, assert_contains, free_port, output, succeed, wait_until};

struct Cluster {
    _daemons: Daemon,
    home: Workspace,
}

impl Cluster {
    fn start() -> Self {
        let home = Workspace::new();
        let dir = home.path("").display().to_string();
        let user = User::from_uid(getuid()).unwrap().unwrap().name;
        let (controller, node) = (free_port(), free_port());
        let key = home.write("munge.key", [7; 128]);
        fs::set_permissions(key, fs::Permissions::from_mode(0o600)).unwrap();
        home.write(
            "slurm.conf",
            format!(
                "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={controller}\nSlurmdPort={node}\n\
                 SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={dir}munge.socket\n\
                 StateSaveLocation={dir}state\nSlurmdSpoolDir={dir}spool\nSlurmctldPidFile={dir}ctld.pid\n\
                 SlurmdPidFile={dir}d.pid\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
                 SlurmdParameters=config_overrides\nCommunicationParameters=NoInAddrAny,NoCtldInAddrAny\n\
                 SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nMailProg=/bin/true\nMaxArraySize=2\n\
                 SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1\n\
                 NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000\n\
                 PartitionName=main Nodes=localhost Default=YES\nPartitionName=online Nodes=localhost\n\
                 PartitionName=closed Nodes=localhost State=DOWN\n"
            ),
        );
        // The daemons listen on their host's name, which is `localhost` in here.
        let script = "PATH=$PATH:/usr/sbin; munged --force --key-file munge.key --socket $PWD/munge.socket \
            --pid-file munge.pid --log-file munge.log --seed-file munge.seed && (slurmctld -D & slurmd -D)";
        let script = format!("hostname localhost && {}", script.replace(" munge.", " $PWD/munge."));
        // Not bubblewrap: the jobs start their own, which cannot mount /proc inside another's.
        let mut daemons = Command::new("unshare");
        if !getuid().is_root() {
            daemons.args(["--map-current-user", "--keep-caps"]);
        }
        daemons.args(["--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-c", &script]);
        daemons.current_dir(&dir).env("SLURM_CONF", home.path("slurm.conf"));
        let cluster =
            Self { _daemons: Daemon::start(&mut daemons, &home.path("daemons.log")), home };
        wait_until("Slurm's node is idle", || {
            output(cluster.join(&mut Command::new("sinfo"))).stdout.contains("idle")
        });
        cluster
    }

    fn join<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("SLURM_CONF", self.home.path("slurm.conf"))
    }

    fn call(&self, program: &str, args: &[&str]) -> String {
        succeed(self.join(Command::new(program).args(args))).stdout
    }

    fn queued(&self) -> Vec<String> {
        self.call("squeue", &["--noheader", "--array", "--format=%i"])
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_cluster_gives_the_local_tables_through_cancelled_jobs_and_a_killed_driver() {
    let cluster = Cluster::start();
    let (local, workspace) = (Workspace::new(), Workspace::new());
    let (_repo, repo) = one_chain(&local);
    local.ok(["run", &repo]);
    let driver = |partition: &str| {
        let installs = if partition == "main" { "{ environment = 'online' }" } else { "{}" };
        let site = format!(
            "partition = '{partition}'\npartitions = {installs}\nrows_per_task = 2\npoll_seconds = 0.2"
        );
        workspace.write("site.toml", site);
        let mut command = workspace.command();
        cluster.join(&mut command).args(["run", &repo, "--slurm=site.toml"]);
        command
    };
    assert_contains(
        &output(&mut driver("nowhere")).stderr,
        &["sbatch failed", "partition", "hint: "],
    );

    // Nothing starts in the closed partition, so each step finds the job waiting.
    let waiting_driver = || {
        let child = driver("closed").stderr(Stdio::null()).spawn().unwrap();
        wait_until("a job is queued", || !cluster.queued().is_empty());
        child
    };
    let mut interrupted = waiting_driver();
    kill(Pid::from_raw(interrupted.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(interrupted.wait().unwrap().code(), Some(130));
    assert_eq!(cluster.queued(), [""; 0], "Ctrl-C left jobs behind");

    let mut killed = waiting_driver();
    let cancelled = cluster.queued();
    cluster.call("scancel", &["--partition=closed"]);
    wait_until("the job is resubmitted", || {
        cluster.queued().iter().any(|job| !cancelled.contains(job))
    });
    killed.kill().unwrap();
    killed.wait().unwrap();

    let orphans = cluster.queued();
    cluster.call("scontrol", &["update", "PartitionName=closed", "State=UP"]);
    succeed(&mut driver("main"));
    assert_eq!(results(&workspace), results(&local));
    let ended =
        cluster.call("squeue", &["--noheader", "--array", "--states=all", "--format=%i %P %T"]);
    assert!(orphans.iter().all(|job| ended.contains(&format!("{job} closed"))), "{ended}");
    // Had the new driver not picked those jobs up, it would have sent their stage again.
    let outputs = cluster.call("scontrol", &["--oneliner", "show", "job"]);
    let installs =
        |job: &str| job.contains("Partition=online") && job.contains("/cluster/pr1_environments/");
    assert!(outputs.lines().any(installs), "{outputs}");
    let repeated = |job: &str| job.contains("Partition=main") && job.contains("/cluster/fix_runs/");
    assert!(outputs.contains("/cluster/fix_runs/") && !outputs.lines().any(repeated), "{outputs}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_cluster_grades_and_runs_agents_as_this_machine_does() {
    let cluster = Cluster::start();
    let (local, workspace) = (Workspace::with_demo(), Workspace::with_demo());
    workspace.write("site.toml", "rows_per_task = 1\npoll_seconds = 0.2");
    let prediction = prediction(SLUGS, &slugify(&format!("{GOLD}  # not graded yet")));
    // The agent needs all that the driver was given: a script, a secret and a mount.
    let script = r#"test "$KEY" = made-up-key && sed -i "s/$(cat "$1")/$2/" tidbits/slugs.py"#;
    let scores = |workspace: &Workspace, flags: &[&str]| {
        workspace.write("predictions.jsonl", prediction.to_string());
        workspace.write("agent.sh", script);
        let mount = local.write("old/line", BASE).display().to_string();
        let agent = format!("sh agent.sh {mount} \"{RIGHT}\"");
        let by_agent = ["--secret=KEY", "--attempts=2", "--agent-jobs=1", "--mount", &mount];
        let runs = [
            vec!["--run=file", "--predictions=predictions.jsonl"],
            [&["--run=agent", "--agent", &agent][..], &by_agent].concat(),
        ];
        for run in runs {
            let mut command = workspace.command();
            command.args(["eval", "--only", SLUGS]).args(run).args(flags).env("KEY", "made-up-key");
            succeed(cluster.join(&mut command));
        }
        [
            "* EXCLUDE (agent_seconds, agent_log) FROM results",
            "* FROM predictions",
            "* EXCLUDE (message) FROM result_tests",
        ]
        .map(|table| {
            let mut rows = workspace.sql(&format!("SELECT {table} WHERE run IN ('file', 'agent')"));
            rows.sort_by_key(ToString::to_string);
            rows
        })
    };
    assert_eq!(scores(&workspace, &["--slurm=site.toml"]), scores(&local, &[]));
    assert_eq!(scored(&workspace, "file"), ["graded 100 0"]);
    assert_eq!(scored(&workspace, "agent"), ["graded 100 100"; 2]);
    let jobs = cluster.call("scontrol", &["--oneliner", "show", "job"]);
    let of = |stage: &'static str| jobs.lines().filter(move |job| job.contains(stage));
    assert_eq!((of("/cluster/eval_states/").count(), of("/cluster/eval_agents/").count()), (4, 2));
    assert!(of("/cluster/eval_agents/").all(|job| job.contains("ArrayTaskThrottle=1 ")), "{jobs}");
}

/// A second cluster needs slurmdbd, so these scripts answer as Slurm's manual pages say.
#[test]
fn jobs_on_another_clusters_hidden_partition_are_followed_by_id() {
    let workspace = quick_rows();
    workspace.stand_in("scontrol", "echo 'MaxArraySize = 1001'");
    workspace.stand_in("scancel", "echo \"$*\" >> cancelled");
    workspace
        .stand_in("sbatch", "for last; do :; done; echo \"$last\" >> submitted; echo '41;far'");
    // The task waits for three polls, then runs, and then Slurm has forgotten it.
    let path = workspace.stand_in(
        "squeue",
        r#"case "$* $SQUEUE_PARTITION" in *--clusters=far*--jobs=41" ") ;; *) exit ;; esac
        echo >> polls; echo 'CLUSTER: far'
        test "$(wc -l < polls)" -le 3 && echo 0 && exit
        SLURM_ARRAY_TASK_ID=0 sh submitted >&2
        echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"#,
    );
    let site = "operators = ['split_diff']\npoll_seconds = 0.01\nsbatch_args = ['--clusters=far']";
    workspace.write("site.toml", site);
    let mut driver = workspace.command();
    driver.args(["run", "--slurm=site.toml", "--set=params.rows=2"]);
    succeed(driver.env("PATH", path).env("SQUEUE_PARTITION", "another"));
    assert_eq!(workspace.value("SELECT n FROM total"), 2);
    assert_eq!(workspace.read("submitted").lines().count(), 1);
    assert_contains(&workspace.read("cancelled"), &["--clusters=far"]);
}
