//! `foresight publish`

use anyhow::Result;

use super::Global;
use super::export::Contents;
use crate::project::Project;
use crate::publish::dataset::Dataset;
use crate::publish::hub::Hub;
use crate::publish::release::Release;
use crate::publish::split::Splits;

#[derive(clap::Args)]
#[command(
    after_help = "HF_TOKEN gives the token, and HF_ENDPOINT another Hub than the public one."
)]
pub struct Args {
    /// The dataset repository, which is created if need be
    #[arg(value_name = "OWNER/NAME")]
    name: String,
    /// Make it private; a new one is, by default
    #[arg(long, conflicts_with = "public")]
    private: bool,
    /// Make it public
    #[arg(long)]
    public: bool,
    /// Give the commit this tag; one that names other data is never moved
    #[arg(long)]
    tag: Option<String>,
    /// The commit's message
    #[arg(long, short, default_value = "Update the dataset")]
    message: String,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    contents: Contents,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (hub, store) = (Hub::open(&args.name)?, global.store()?);
    let splits = Splits::audited(&Project::current(), &store, args.contents.condition.as_deref())?;
    let dataset = Dataset::build(&splits, &args.contents.license)?;
    let private = (args.private || args.public).then_some(args.private);
    let release = Release::plan(&hub, &dataset, private, args.tag.as_deref())?;
    let steps = release.steps();
    if args.dry_run {
        steps.iter().for_each(|step| println!("would {step}"));
    } else {
        steps.iter().for_each(|step| eprintln!("{step}"));
        let commit = splits.record_after(&store, || release.carry_out(&args.message))?;
        if !steps.is_empty() {
            println!("Published {} at {commit}", hub.url());
        }
    }
    if steps.is_empty() {
        println!("{} is up to date; nothing to do", hub.url());
    }
    Ok(())
}
