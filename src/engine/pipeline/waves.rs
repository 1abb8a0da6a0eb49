//! Lets a stage's rows through a few at a time, so that a long run has results early.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanDuration;

use crate::engine::table::{Row, Table};

/// Every stage waits for its slowest row, so a wave needs several rows for each worker.
const FIRST_ROWS_PER_WORKER: usize = 2;
const FEWEST_ROWS: usize = 8;
/// Waves double until one takes about this long.
const LONGEST: Duration = Duration::from_secs(900);

pub struct Waves {
    smallest: usize,
    /// How many rows the next may take.
    size: usize,
    /// The keys that have been let through. They stay so for as long as the query gives them.
    taken: HashSet<String>,
    pub number: usize,
    /// New rows in earlier waves, in this one, and in none yet.
    done: usize,
    running: usize,
    pub waiting: usize,
    /// Whether any row has had to take its turn.
    has_queue: bool,
    run_started: Instant,
    wave_started: Instant,
}

impl Waves {
    pub fn new(workers: usize) -> Self {
        let smallest = FEWEST_ROWS.max(FIRST_ROWS_PER_WORKER * workers);
        let (taken, now) = (HashSet::new(), Instant::now());
        let (number, done, running, waiting, has_queue) = Default::default();
        let (size, run_started, wave_started) = (smallest, now, now);
        Self {
            smallest,
            size,
            taken,
            number,
            done,
            running,
            waiting,
            has_queue,
            run_started,
            wave_started,
        }
    }

    pub fn remember(&mut self, taken: &Table, key: &str) -> Result<()> {
        self.taken.extend(taken.rows()?.iter().map(|row| key_of(row, key)));
        Ok(())
    }

    pub fn has_new(&self, offered: &Table, key: &str) -> Result<bool> {
        Ok(offered.rows()?.iter().any(|row| !self.taken.contains(&key_of(row, key))))
    }

    /// Starts the next wave, and gives the rows of `offered` that are let through by now.
    pub fn take(&mut self, offered: &Table, key: &str) -> Result<Table> {
        let mut rows: Vec<Row> = offered.rows()?;
        let new = rows.iter().filter(|row| !self.taken.contains(&key_of(row, key)));
        let (at_once, in_turn): (Vec<_>, Vec<_>) =
            new.partition(|row| row.get("at_once").is_some_and(|flag| flag == true));
        // A short last wave would cost more in waiting than it gains.
        let size = if in_turn.len() <= self.size * 3 / 2 { in_turn.len() } else { self.size };
        self.taken.extend(at_once.iter().chain(&in_turn[..size]).map(|row| key_of(row, key)));
        (self.running, self.waiting) = (at_once.len() + size, in_turn.len() - size);
        self.has_queue |= size > 0;
        (self.number, self.wave_started) = (self.number + 1, Instant::now());
        if self.done == 0 {
            self.run_started = self.wave_started;
        }
        rows.retain(|row| self.taken.contains(&key_of(row, key)));
        let columns = offered.schema.fields().iter().map(|field| field.as_ref().clone());
        Table::from_rows(columns.collect(), &rows)
    }

    /// A new store whose rows all go at once, as the demo's do, is made in one step.
    pub fn is_first_with_work(&self, is_new_store: bool) -> bool {
        self.number == 1 && (self.has_queue || self.running > 0 && !is_new_store)
    }

    pub fn finish(&mut self) {
        let rate = self.running as f64 / self.wave_started.elapsed().as_secs_f64();
        let in_time = (rate * LONGEST.as_secs_f64()) as usize;
        self.size = in_time.clamp(self.smallest, self.size.saturating_mul(2));
        (self.done, self.running) = (self.done + self.running, 0);
    }

    /// Where the whole run stands; nothing if it has only one wave.
    pub fn standing(&self) -> Option<String> {
        let (done, left) = (self.done, self.running + self.waiting);
        let counted = format!("{done} of {} done", done + left);
        match (done, left) {
            (0, _) => (self.waiting > 0).then_some(counted),
            (_, 0) => Some(format!("{done} done")),
            _ => {
                let in_this_wave =
                    if self.running > 0 { self.wave_started.elapsed() } else { Duration::ZERO };
                let each = self.run_started.elapsed().saturating_sub(in_this_wave) / done as u32;
                let time = (each * left as u32).saturating_sub(in_this_wave).max(each);
                Some(format!("{counted}, about {} left", HumanDuration(time)))
            }
        }
    }
}

fn key_of(row: &Row, key: &str) -> String {
    row.get(key).map(ToString::to_string).unwrap_or_default()
}
