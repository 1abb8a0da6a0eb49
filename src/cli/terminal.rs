//! Tables go to standard output, and the log to standard error.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::sync::Mutex;

use anyhow::Result;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::engine::sql::output::{self, Format};
use crate::engine::table::Table;
use crate::engine::text::printable;

pub fn print(table: &Table, format: Format) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout());
    output::write(&mut out, table, format)?;
    Ok(out.flush()?)
}

pub fn start_log(verbose: u8, quiet: bool) {
    let level = match verbose {
        _ if quiet => Level::WARN,
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let lines = tracing_subscriber::fmt::layer().event_format(Line).with_writer(std::io::stderr);
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // This fails only where a program that embeds Foresight has a log of its own.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(ours),
    );
}

struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        // Each wave of a run would give the same warnings again.
        static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let label = match *event.metadata().level() {
            Level::WARN if GIVEN.lock().is_ok_and(|mut given| !given.insert(message.clone())) => {
                return Ok(());
            }
            Level::WARN => "warning: ",
            _ => "",
        };
        writeln!(out, "{label}{}", printable(&message))
    }
}
