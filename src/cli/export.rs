//! `foresight export`

use std::path::PathBuf;

use anyhow::Result;

use tracing::info;

use super::{Frozen, Global};
use crate::export::dataset::Dataset;
use crate::export::{Selection, harbor};
use crate::release::{Draft, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write; an earlier export there is replaced
    dir: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    contents: Contents,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A Hugging Face dataset repository
    #[default]
    Dataset,
    /// A folder of Harbor tasks
    Harbor,
}

/// Flags that decide what an export holds.
#[derive(clap::Args)]
pub struct Contents {
    #[command(flatten)]
    frozen: Frozen,
    /// Take only the rows of `instances` that meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// The licence of the dataset itself, by its id on the Hub; each row names its upstream one
    #[arg(long, value_name = "ID", default_value = "mit", value_parser = hub_spelling)]
    pub(super) license: String,
}

/// The Hub knows `mit` and `apache-2.0`, and refuses SPDX's own capitals.
fn hub_spelling(license: &str) -> Result<String, std::convert::Infallible> {
    Ok(license.trim().to_lowercase())
}

impl Contents {
    /// Gives `deliver` the release's rows. Without a release they are the present sample's, and once
    /// delivered they are recorded as one, unless the last has them or this is a `dry_run`.
    pub(super) fn deliver<T>(
        &self,
        global: &Global,
        dry_run: bool,
        deliver: impl FnOnce(&Selection) -> Result<T>,
    ) -> Result<T> {
        let (store, condition) = (global.store_with_clones()?, self.condition.as_deref());
        let now = store.latest_with_tables()?;
        if let Some(release) = self.frozen.open(&store)? {
            return deliver(&Selection::of(release.project()?, release, &now, condition)?);
        }
        let (project, request) = (global.project()?, Request { condition, ..Request::default() });
        let mut draft = Draft::of(&project, &store, &now, &request)?;
        draft.audit(&project)?;
        if let Some(last) = draft.last.take_if(|_| draft.changes.is_empty()) {
            return deliver(&Selection::of(project, last, &now, condition)?);
        }
        let mut transaction = if dry_run { store.dry_run()? } else { store.begin()? };
        anyhow::ensure!(
            transaction.snapshot().number == now.number,
            "another command has just changed the store"
        );
        let news = super::release::news(&draft).unwrap_or_default();
        let release = draft.freeze(&mut transaction, &project, "export", None)?;
        let name = release.listing.name.clone();
        let delivered = deliver(&Selection::of(project, release, &now, condition)?)?;
        if !dry_run {
            transaction.commit("export")?;
            info!("Recorded as the release {name}. {news}");
        }
        Ok(delivered)
    }
}

pub fn execute(global: &Global, Args { dir, format, contents }: &Args) -> Result<()> {
    contents.deliver(global, false, |selection| {
        match format {
            Format::Dataset => {
                let dataset = Dataset::build(selection, &contents.license)?;
                dataset.write(dir)?;
                for (config, rows) in &dataset.counts {
                    println!("{}: {rows} row(s) in the split `{}`", dir.display(), config.split);
                }
            }
            Format::Harbor => {
                println!("{}: {} task(s)", dir.display(), harbor::write(selection, dir)?)
            }
        }
        Ok(())
    })
}
