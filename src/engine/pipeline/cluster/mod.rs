//! Sends an operator's rows to Slurm as job arrays, one array at a time. Workers write only result
//! files; the driver alone writes the memo. Slurm does all the scheduling.

mod batch;
mod slurm;

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};

use self::batch::Batch;
pub use self::batch::{Blueprint, work};
pub use self::slurm::Slurm;
use super::digest;
use super::operator::{Context, Operator, Outcome, Rows};
use super::rows::failure_text;
use super::stage::OperatorWork;
use crate::engine::store::files;
use crate::engine::store::memo::Key;

/// Polls in a row that may fail before the driver gives up on the controller.
const PATIENCE: usize = 30;

/// Gives each of `rows` to `deliver`, once, as its result arrives.
pub fn run(
    slurm: &Slurm,
    work: &OperatorWork,
    rows: &Rows,
    context: &Context,
    deliver: &mut dyn FnMut(Key, Result<Outcome>) -> Result<()>,
) -> Result<()> {
    let array_size = slurm.array_size()?;
    let mut driver = Driver { slurm, deliver, open: rows.keys().map(|key| (key, 0)).collect() };
    let folder = context.store_dir.join("cluster").join(&work.blueprint.stage);
    for left_over in files::names(&folder)? {
        driver.follow(&Batch::open(folder.join(left_over)))?;
    }
    let packed = driver.fetch(work.operator.as_ref(), rows, context)?;
    // An operator that asks for fewer rows at once, to spare a model's rate limit, gets them here too.
    let at_once =
        work.operator.concurrency(&Context { jobs: slurm.max_running, ..context.clone() });
    while !driver.open.is_empty() {
        let mut tasks = driver.pack(rows, &packed);
        tasks.truncate(array_size);
        let dir = folder.join(format!("{:016x}", fastrand::u64(..)));
        let batch = Batch::write(dir, work, context, rows, &tasks)?;
        slurm::cancel_on_interrupt(Some(&batch.array()));
        slurm.submit(&batch.array(), tasks.len(), at_once)?;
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
    /// Fetches what the open rows need, and gives their indices with those that pack together adjacent.
    fn fetch(
        &mut self,
        operator: &dyn Operator,
        rows: &Rows,
        context: &Context,
    ) -> Result<Vec<usize>> {
        let (mut failures, mut packs) = (HashMap::new(), HashMap::new());
        let mut packed = Vec::new();
        for index in 0..rows.len() {
            if !self.open.contains_key(&rows.key(index)) {
                continue;
            }
            let row = rows.row(index)?;
            let value_of = |column: &str| digest(row.get(column).map(ToString::to_string));
            let needs = digest(operator.fetched_columns().iter().map(|column| value_of(column)));
            let fetch = || operator.fetch(&row, context).err().map(|error| failure_text(&error));
            let failure = failures.entry(needs).or_insert_with(fetch).clone();
            match failure {
                Some(text) => self.settle(rows.key(index), Err(anyhow!(text)))?,
                None => packed
                    .push((*packs.entry(value_of(&self.slurm.pack_by)).or_insert(index), index)),
            }
        }
        packed.sort_unstable();
        Ok(packed.into_iter().map(|(_, index)| index).collect())
    }

    /// A row that has lost a task goes alone, so that it cannot take others with it again.
    fn pack(&self, rows: &Rows, packed: &[usize]) -> Vec<Vec<usize>> {
        let losses = |index: &usize| self.open.get(&rows.key(*index)).copied();
        let open = packed.iter().copied().filter(|index| losses(index).is_some());
        let (fresh, suspects): (Vec<_>, Vec<_>) = open.partition(|index| losses(index) == Some(0));
        fresh
            .chunks(self.slurm.rows_per_task)
            .chain(suspects.chunks(1))
            .map(<[_]>::to_vec)
            .collect()
    }

    /// Takes the batch's results until its tasks have all ended or none is needed.
    fn follow(&mut self, batch: &Batch) -> Result<()> {
        let array = batch.array();
        slurm::cancel_on_interrupt(Some(&array));
        let (mut failed_polls, mut was_over) = (0, false);
        loop {
            let live = match array.is_live() {
                Ok(live) => Some(live),
                Err(error) if failed_polls >= PATIENCE => return Err(error),
                Err(_) => None,
            };
            failed_polls = if live.is_some() { 0 } else { failed_polls + 1 };
            for key in batch.finished()? {
                if self.open.contains_key(&key)
                    && let Some(outcome) = batch.result(&key)
                {
                    self.settle(key, outcome)?;
                }
            }
            if !batch.tasks.iter().flatten().any(|key| self.open.contains_key(key)) {
                array.cancel()?;
                break;
            }
            // A shared file system can show a file late, so ended tasks get one more look.
            let is_over = live == Some(false);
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
