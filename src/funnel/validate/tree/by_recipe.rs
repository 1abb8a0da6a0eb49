//! The tests of a change whose repository has a recipe with a test command.

use anyhow::Result;
use git2::Repository;

use crate::funnel::mine::is_code;
use crate::git::commit::day_of;
use crate::git::files::Files;
use crate::languages::environment::Override;
use crate::languages::layout::Layout;

/// The code on the test side that the change touches or, with none, its other files there. `None` if
/// the recipe that covers it has no test command.
pub fn choose(
    recipes: &[Override],
    name: &str,
    repo: &Repository,
    [base_sha, head_sha]: [&str; 2],
) -> Result<Option<Vec<String>>> {
    if recipes.iter().all(|recipe| recipe.test.is_none()) {
        return Ok(None);
    }
    let seconds = repo.revparse_single(head_sha)?.peel_to_commit()?.time().seconds();
    let day = day_of(seconds);
    if Override::select(recipes, name, day).test.is_none() {
        return Ok(None);
    }
    let (base, head) = (Files::of_commit(repo, base_sha)?, Files::of_commit(repo, head_sha)?);
    let (layout, mut files) = (Layout::of_both(&base, &head), base.differences(&head));
    files.retain(|path| layout.is_test_side(path) && head.contains(path));
    if files.iter().any(|path| is_code(path)) {
        files.retain(|path| is_code(path));
    }
    Ok(Some(files))
}
