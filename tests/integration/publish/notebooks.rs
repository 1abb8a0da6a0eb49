use super::{answer, client, files};
use crate::support::{Workspace, assert_contains, binary, project_root};

#[test]
#[ignore = "needs large Python clients"]
fn every_notebook_runs_on_the_demo_and_draws() {
    let (workspace, folder) = (Workspace::with_demo(), project_root().join("notebooks"));
    let names = files(&folder)
        .into_keys()
        .filter(|name| name.ends_with(".ipynb") && !name.starts_with('.'));
    let mut python = client(&workspace, "run_notebooks.py");
    python.env("FORESIGHT_STORE", workspace.path("data/store")).env("FORESIGHT_BIN", binary());
    let seen = answer(python.args(names.map(|name| folder.join(name))));
    for (name, outputs) in seen.as_object().unwrap() {
        assert!(outputs["plots"].as_u64() >= Some(1), "{name} drew nothing");
    }
    assert_contains(seen["headline"]["text"].as_str().unwrap(), &["15 figures agree with the SQL"]);
    let sampled = format!("6 of {} candidates", workspace.value("SELECT count(*) FROM candidates"));
    assert_contains(seen["funnel"]["text"].as_str().unwrap(), &[&sampled]);
}
