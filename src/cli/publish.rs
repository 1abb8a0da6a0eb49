//! `foresight publish`

use anyhow::Result;
use tracing::info;

use super::Global;
use super::export::Contents;
use crate::export::Selection;
use crate::export::dataset::Dataset;
use crate::export::publish::Upload;
use crate::release::hub::Hub;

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
    let hub = Hub::open(&args.name)?;
    args.contents.deliver(global, args.dry_run, |selection| upload(&hub, selection, args))
}

fn upload(hub: &Hub, selection: &Selection, args: &Args) -> Result<()> {
    let dataset = Dataset::build(selection, &args.contents.license)?;
    let private = (args.private || args.public).then_some(args.private);
    let upload = Upload::plan(hub, &dataset, private, args.tag.as_deref())?;
    let steps = upload.steps();
    if args.dry_run {
        steps.iter().for_each(|step| println!("would {step}"));
    } else {
        steps.iter().for_each(|step| info!("{step}"));
        let commit = upload.carry_out(&args.message)?;
        if !steps.is_empty() {
            println!("Published {} at {commit}", hub.url());
        }
    }
    if steps.is_empty() {
        println!("{} is up to date; nothing to do", hub.url());
    }
    Ok(())
}
