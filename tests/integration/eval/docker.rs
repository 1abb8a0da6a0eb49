//! A stand-in for Docker's client, on a kernel without cgroups.

use super::SLUGS;
use crate::support::{Workspace, assert_contains, output};

#[test]
fn a_limit_that_docker_discards_is_shown_once() {
    let workspace = Workspace::with_demo();
    let path = workspace.stand_in(
        "docker",
        r#"test "$1" = run || exit 0
        for what in memory PIDs; do
            echo "WARNING: Your kernel does not support $what limit capabilities. Limitation discarded." >&2
        done
        echo '[foresight: the container has started]' >&2
        test -e tried && exit 1; touch tried"#,
    );
    let mut command = workspace.command();
    command.args(["eval", "--run=r", "--predictions=gold", "--only", SLUGS]).env("PATH", path);
    let stderr = output(command.args(["--engine=docker", "--base-image=localhost/none"])).stderr;
    assert_contains(&stderr, &["warning: docker: Your kernel does not support memory limit"]);
    assert_eq!(stderr.matches("support PIDs limit").count(), 1, "{stderr}");
}
