//! `foresight import`

use anyhow::Result;
use tracing::info;

use super::terminal::print;
use super::{Global, Workers};
use crate::engine::error::{suggest, usage};
use crate::engine::sql::output::Format;
use crate::engine::sql::{Query, Session};
use crate::release::import::{Checker, Import, name_sources};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a Parquet or JSON Lines file, or a dataset on the Hub as OWNER/NAME[@REVISION]
    source: String,
    /// Take only this split; for a single file, the split that it holds
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Where a repository of the rows is, if not at their `repo_url` or on GitHub
    #[arg(long = "repo", value_name = "[OWNER/NAME=]SOURCE")]
    repos: Vec<String>,
    /// Clone, install and run the gold patches now; otherwise `eval` does, for the rows it grades
    #[arg(long)]
    check: bool,
    /// The name of the release that the rows become [default: after their source]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// Drop all rows that were imported before
    #[arg(long)]
    replace: bool,
    /// Leave out the rows that cannot be read, instead of refusing all
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    workers: Workers,
}

const SUMMARY: &str = "
    SELECT imported_from AS source, repo, count(*) AS instances,
           CASE WHEN excluded THEN 'excluded' WHEN NOT imported THEN 'mined here too, and reused'
                ELSE coalesce(split_part(not_ready, ':', 1), 'gold passes') END AS state
    FROM instances WHERE imported_from IS NOT NULL GROUP BY 1, 2, 4 ORDER BY 1, 2, 4";

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (project, store) = (global.project()?, global.store()?);
    let import = Import::read(&args.source, args.split.as_deref(), args.skip_bad_rows)?;
    let mut transaction = store.begin()?;
    let repos: Vec<&str> = import.rows.values().filter_map(|row| row["repo"].as_str()).collect();
    for named in name_sources(&mut transaction, &args.repos)? {
        if !repos.iter().any(|repo| repo.eq_ignore_ascii_case(&named)) {
            let hint = format!("write it as OWNER/NAME=SOURCE; {}", suggest(&named, &repos));
            return Err(usage(format!("--repo: no row is of the repository {named}"), hint));
        }
    }
    import.store(&project, &mut transaction, args.replace)?;
    if args.check {
        let (registry, options) =
            (&super::registry(), &global.run_options(&global.with_install_hosts(&args.workers)?)?);
        let ids: Vec<String> = import.rows.keys().cloned().collect();
        Checker { project: &project, registry, options }.check(&mut transaction, &ids)?;
    }
    let release = import.freeze(&project, &store, &mut transaction, args.release.as_deref())?;
    let snapshot = transaction.commit("import")?;
    info!("Imported {} instance(s), as the release {release}.", import.rows.len());
    print(&Session::over(&snapshot)?.query(&Query::new("summary", SUMMARY))?, Format::Table)
}
