//! `foresight bridge`, which starts inside a sandbox that may reach some hosts.

use std::path::PathBuf;

use crate::sandbox::bridge;

/// What a shell answers when it cannot start a command.
const CANNOT_START: i32 = 126;

#[derive(clap::Args)]
pub struct Args {
    sockets: PathBuf,
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn execute(args: &Args) -> ! {
    std::process::exit(bridge::run(&args.sockets, &args.command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        CANNOT_START
    }))
}
