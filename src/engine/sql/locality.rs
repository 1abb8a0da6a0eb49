//! Proves from a plan that each output row is made only from input rows with one value of a key.
//!
//! Such a query can run on one range of the key at a time. Whatever is not understood here is not
//! proven, and runs whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, TableScan};

/// The column by which `plan`'s rows come out in ascending order, and the plan that is sorted.
pub fn leading_order(plan: &LogicalPlan) -> Option<(&Expr, &LogicalPlan)> {
    match plan {
        LogicalPlan::Projection(projection) => leading_order(&projection.input),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
            let first = sort.expr.first().filter(|first| first.asc)?;
            Some((&first.expr, &sort.input))
        }
        _ => None,
    }
}

/// Whether cutting the scans for which `key_of` gives a column, which must hold no null, into
/// ranges of that column cuts the rows of `plan` into the same ranges of `key`.
pub fn is_local(plan: &LogicalPlan, key: &Expr, key_of: KeyOf) -> bool {
    matches!(reach(plan, key_of), Some(Reach::Cut(keys)) if is_among(key, plan, &keys.exact))
}

type KeyOf<'a> = &'a dyn Fn(&TableScan) -> Option<usize>;

enum Reach {
    /// The same rows for every range.
    Whole,
    /// Each row belongs to one range.
    Cut(Keys),
}

/// The positions of the columns that hold a row's key.
#[derive(Default)]
struct Keys {
    exact: BTreeSet<usize>,
    /// Those, and the ones that an outer join may have left null.
    or_null: BTreeSet<usize>,
}

impl Keys {
    fn at(position: usize) -> Self {
        Self { exact: [position].into(), or_null: [position].into() }
    }

    /// For output columns that are copies of the input's at `sources`.
    fn through(&self, sources: impl Iterator<Item = Option<usize>>) -> Self {
        let mut keys = Self::default();
        for (position, source) in sources.enumerate().filter_map(|(at, from)| Some((at, from?))) {
            keys.exact.extend(self.exact.contains(&source).then_some(position));
            keys.or_null.extend(self.or_null.contains(&source).then_some(position));
        }
        keys
    }

    fn add(&mut self, side: &Reach, offset: usize, is_padded: bool) {
        let Reach::Cut(keys) = side else { return };
        self.exact.extend(keys.exact.iter().filter(|_| !is_padded).map(|at| at + offset));
        self.or_null.extend(keys.or_null.iter().map(|at| at + offset));
    }
}

/// `None` if rows of two ranges may meet.
fn reach(plan: &LogicalPlan, key_of: KeyOf) -> Option<Reach> {
    if let LogicalPlan::TableScan(scan) = plan {
        let Some(position) = key_of(scan) else { return Some(Reach::Whole) };
        return (scan.fetch.is_none() && scan.skip.is_none())
            .then(|| Reach::Cut(Keys::at(position)));
    }
    let inputs = plan.inputs();
    let mut reaches: Vec<Reach> =
        inputs.iter().map(|input| reach(input, key_of)).collect::<Option<_>>()?;
    if reaches.iter().all(|reach| matches!(reach, Reach::Whole)) {
        return Some(Reach::Whole);
    }
    if let (LogicalPlan::Join(join), [left, right]) = (plan, &reaches[..]) {
        return joined(join, left, right).map(Reach::Cut);
    }
    let Reach::Cut(mut keys) = reaches.pop()? else { return None };
    let copies = |columns: &[Expr]| keys.through(columns.iter().map(|c| position(c, inputs[0])));
    let has_key = |columns: &[Expr]| columns.iter().any(|c| is_among(c, inputs[0], &keys.exact));
    let is_within_key = |call: &Expr| match unaliased(call) {
        Expr::WindowFunction(call) => has_key(&call.params.partition_by),
        _ => false,
    };
    Some(Reach::Cut(match plan {
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => keys,
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => keys,
        LogicalPlan::Window(window) if window.window_expr.iter().all(is_within_key) => keys,
        LogicalPlan::Projection(projection) => copies(&projection.expr),
        LogicalPlan::Aggregate(groups) if has_key(&groups.group_expr) => copies(&groups.group_expr),
        LogicalPlan::Unnest(unnest) => {
            keys.through(unnest.dependency_indices.iter().copied().map(Some))
        }
        LogicalPlan::Union(_) => {
            for branch in reaches {
                let Reach::Cut(branch) = branch else { return None };
                keys.exact = &keys.exact & &branch.exact;
                keys.or_null = &keys.or_null & &branch.or_null;
            }
            keys
        }
        _ => return None,
    }))
}

fn joined(join: &Join, left: &Reach, right: &Reach) -> Option<Keys> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightSemi};
    let nulls_matter = join.null_aware || join.null_equality != NullEquality::NullEqualsNothing;
    let holds_key = |column: &Expr, side: &Arc<LogicalPlan>, keys: &Keys| {
        is_among(column, side, if nulls_matter { &keys.exact } else { &keys.or_null })
    };
    let kind = join.join_type;
    let is_sound = match (left, right) {
        (Reach::Cut(ours), Reach::Cut(theirs)) => {
            let mut pairs = join.on.iter();
            pairs.any(|(a, b)| holds_key(a, &join.left, ours) && holds_key(b, &join.right, theirs))
                // In `NOT IN`, a null in any other column would count for every range.
                && (!join.null_aware || join.on.len() == 1)
        }
        // A row of the whole side must not come out by itself: it would, once for each range.
        (Reach::Cut(_), _) => matches!(kind, Inner | Left | LeftSemi | LeftAnti | LeftMark),
        _ => matches!(kind, Inner | Right | RightSemi | RightAnti),
    };
    let mut keys = Keys::default();
    match kind {
        Inner | Left | Right | JoinType::Full => {
            keys.add(left, 0, !matches!(kind, Inner | Left));
            keys.add(right, join.left.schema().fields().len(), !matches!(kind, Inner | Right));
        }
        LeftSemi | LeftAnti | LeftMark => keys.add(left, 0, false),
        RightSemi | RightAnti => keys.add(right, 0, false),
        _ => return None,
    }
    is_sound.then_some(keys)
}

fn is_among(column: &Expr, input: &LogicalPlan, positions: &BTreeSet<usize>) -> bool {
    position(column, input).is_some_and(|at| positions.contains(&at))
}

fn position(column: &Expr, input: &LogicalPlan) -> Option<usize> {
    input.schema().maybe_index_of_column(unaliased(column).try_as_col()?)
}

fn unaliased(expression: &Expr) -> &Expr {
    match expression {
        Expr::Alias(alias) => unaliased(&alias.expr),
        other => other,
    }
}
