//! Sends an operator's rows to Slurm as job arrays, one array at a time. Workers write only result
//! files; the driver alone writes the memo. Slurm does all the scheduling.

mod batch;
mod slurm;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Result, anyhow};

use self::batch::Batch;
pub use self::batch::{Blueprint, work};
pub use self::slurm::Slurm;
use super::operator::{Context, Outcome};
use super::stage::OperatorWork;
use crate::store::files;
use crate::store::memo::Key;
use crate::table::Row;

/// Polls in a row that may fail before the driver gives up on the controller.
const PATIENCE: usize = 30;

/// Gives each of `rows` to `deliver`, once, as its result arrives.
pub fn run(
    slurm: &Slurm,
    work: &OperatorWork,
    rows: &[(Key, Row)],
    context: &Context,
    deliver: &mut dyn FnMut(Key, Result<Outcome>) -> Result<()>,
) -> Result<()> {
    let array_size = slurm.array_size()?;
    let mut driver =
        Driver { slurm, deliver, open: rows.iter().map(|(key, _)| (*key, 0)).collect() };
    let folder = context.store_dir.join("cluster").join(&work.blueprint.stage);
    for left_over in files::names(&folder)? {
        driver.follow(&Batch::open(folder.join(left_over)))?;
    }
    for (key, row) in rows {
        if driver.open.contains_key(key)
            && let Err(error) = work.operator.fetch(row, context)
        {
            driver.settle(*key, Err(error))?;
        }
    }
    while !driver.open.is_empty() {
        let mut tasks = driver.pack(rows);
        tasks.truncate(array_size);
        let dir = folder.join(format!("{:016x}", fastrand::u64(..)));
        let batch =
            Batch::write(dir, &work.blueprint, work.operator.fingerprint(), context, &tasks)?;
        slurm::cancel_on_interrupt(Some(&batch.job_name()));
        slurm.submit(&batch.job_name(), &batch.dir, tasks.len())?;
        driver.follow(&batch)?;
    }
    Ok(())
}

struct Driver<'a> {
    slurm: &'a Slurm,
    deliver: &'a mut dyn FnMut(Key, Result<Outcome>) -> Result<()>,
    /// The rows without a result, and how many tasks each has lost.
    open: HashMap<Key, usize>,
}

impl Driver<'_> {
    /// A row that has lost a task goes alone, so that it cannot take others with it again.
    fn pack<'r>(&self, rows: &'r [(Key, Row)]) -> Vec<Vec<&'r (Key, Row)>> {
        let open = rows.iter().filter(|(key, _)| self.open.contains_key(key));
        let (mut fresh, suspects): (Vec<_>, Vec<_>) =
            open.partition(|(key, _)| self.open[key] == 0);
        fresh.sort_by_key(|(_, row)| row.get(&self.slurm.pack_by).and_then(|value| value.as_str()));
        fresh
            .chunks(self.slurm.rows_per_task)
            .chain(suspects.chunks(1))
            .map(<[_]>::to_vec)
            .collect()
    }

    /// Takes the batch's results until its tasks have all ended or none is needed.
    fn follow(&mut self, batch: &Batch) -> Result<()> {
        let name = batch.job_name();
        slurm::cancel_on_interrupt(Some(&name));
        let (mut failed_polls, mut was_over) = (0, false);
        loop {
            let live = match slurm::live_tasks(&name) {
                Ok(live) => Some(live),
                Err(error) if failed_polls >= PATIENCE => return Err(error),
                Err(_) => None,
            };
            failed_polls = if live.is_some() { 0 } else { failed_polls + 1 };
            for (key, outcome) in batch.results(|key| self.open.contains_key(key))? {
                self.settle(key, outcome)?;
            }
            if !batch.tasks.iter().flatten().any(|key| self.open.contains_key(key)) {
                slurm::cancel(&name)?;
                break;
            }
            // A shared file system can show a file late, so ended tasks get one more look.
            let is_over = live.as_ref().is_some_and(BTreeSet::is_empty);
            if is_over && was_over {
                break;
            }
            was_over = is_over;
            std::thread::sleep(Duration::from_secs_f64(self.slurm.poll_seconds));
        }
        slurm::cancel_on_interrupt(None);
        self.count_losses(batch)?;
        // Slurm may still be closing a log in there; the next run then removes what is left.
        let _ = std::fs::remove_dir_all(&batch.dir);
        Ok(())
    }

    /// A task runs its rows in order, so it was lost on the first that has no result.
    fn count_losses(&mut self, batch: &Batch) -> Result<()> {
        for (task, keys) in batch.tasks.iter().enumerate() {
            let Some(&key) = keys.iter().find(|key| self.open.contains_key(*key)) else { continue };
            let losses = *self.open.entry(key).and_modify(|losses| *losses += 1).or_default();
            if losses >= self.slurm.max_submissions {
                let error = anyhow!(
                    "{losses} Slurm task(s) ended without a result: {}",
                    batch.last_words(task)
                );
                self.settle(key, Err(error))?;
            }
        }
        Ok(())
    }

    fn settle(&mut self, key: Key, outcome: Result<Outcome>) -> Result<()> {
        self.open.remove(&key);
        (self.deliver)(key, outcome)
    }
}
