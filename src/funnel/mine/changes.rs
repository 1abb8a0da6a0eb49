//! Groups commits into the changes that landed them, each commit in the innermost one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::landing::{Landing, Landings};
use super::message::{Message, Style, title_and_body};
use super::trace::{Commit, Footprint, Index, Node, Traced};

/// A merge without a number that brings more commits than this brings a branch, not one piece of work.
const MAX_TOPIC_COMMITS: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Merge,
    Squash,
    Rebase,
    Direct,
    /// A merge that brings other changes with it.
    Bundle,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
            Self::Direct => "direct",
            Self::Bundle => "bundle",
        }
    }
}

pub struct Change {
    pub kind: Kind,
    pub number: Option<u32>,
    pub base: Option<u32>,
    pub head: u32,
    /// Oldest first, so the head is last.
    pub commits: Vec<u32>,
}

/// The changes that lead to one tip, in the order they landed.
pub struct Changes<'a> {
    pub index: &'a Index,
    landings: &'a Landings,
    /// The commits that `.git-blame-ignore-revs` lists.
    pub ignored: &'a [u32],
    pub all: Vec<Change>,
    /// Whether numbers are Trac's tickets and not pull requests.
    pub by_ticket: bool,
    /// The first change with each number.
    pub by_number: FxHashMap<u32, usize>,
    places: Vec<Option<Place>>,
}

/// Where a commit stands in the history of the tip.
#[derive(Clone, Copy)]
struct Place {
    change: usize,
    /// Higher than that of any ancestor.
    order: u32,
    /// The order of its latest ancestor on the mainline, which may be itself.
    mainline: u32,
    /// Where its branch starts. Every order from there up to its own is an ancestor's.
    branch: u32,
}

impl<'a> Changes<'a> {
    pub fn group(traced: &'a Traced, landings: &'a Landings) -> Self {
        let Traced { index, tip, ignored, .. } = traced;
        let mut grouper = Grouper {
            index,
            landings,
            styles: Vec::new(),
            seen: vec![false; index.len()],
            order: Vec::new(),
            all: Vec::new(),
            highest: 0,
        };
        let mainline = grouper.branch(*tip);
        grouper.styles = styles(index, &mainline);
        grouper.land(&mainline, None, true);
        let Grouper { all, order, styles, .. } = grouper;

        let mut places: Vec<Option<Place>> = vec![None; index.len()];
        for (order, (commit, branch)) in (0..).zip(order) {
            let parents = index[commit].parents.iter().filter_map(|&at| places[at as usize]);
            let inherited = parents.map(|parent| parent.mainline).max().unwrap_or(0);
            let mainline = if branch == 0 { order } else { inherited };
            places[commit as usize] = Some(Place { change: 0, order, mainline, branch });
        }
        let mut by_number = FxHashMap::default();
        for (at, change) in all.iter().enumerate() {
            for &commit in &change.commits {
                places[commit as usize].iter_mut().for_each(|place| place.change = at);
            }
            if let Some(number) = change.number {
                by_number.entry(number).or_insert(at);
            }
        }
        let by_ticket = styles.contains(&Style::Ticket);
        Self { index, landings, ignored, all, by_ticket, by_number, places }
    }

    /// The change that holds a commit, if the commit leads to the tip.
    pub fn of(&self, commit: u32) -> Option<usize> {
        self.places[commit as usize].map(|place| place.change)
    }

    pub fn head(&self, change: usize) -> &'a Node {
        &self.index[self.all[change].head]
    }

    pub fn landed_at(&self, change: usize) -> i64 {
        self.index.commit(self.all[change].head).committed_at
    }

    pub fn nodes(&self, change: usize) -> impl Iterator<Item = &'a Node> {
        self.all[change].commits.iter().map(|&commit| &self.index[commit])
    }

    pub fn commits(&self, change: usize) -> impl Iterator<Item = &'a Commit> {
        self.all[change].commits.iter().map(|&commit| self.index.commit(commit))
    }

    /// Its commits that are no merges.
    pub fn plain_commits(&self, change: usize) -> impl Iterator<Item = &'a Commit> {
        let commits = self.nodes(change).zip(self.commits(change));
        commits.filter(|(node, _)| node.parents.len() < 2).map(|(_, commit)| commit)
    }

    /// Together, the files that differ between the change's base and its head.
    pub fn footprints(&self, change: usize) -> impl Iterator<Item = &'a Footprint> {
        let Change { kind, commits, .. } = &self.all[change];
        let within = if *kind == Kind::Rebase { 0 } else { commits.len() - 1 };
        self.commits(change).skip(within).map(|commit| &commit.footprint)
    }

    /// The change's half of an instance id: its number, unless it has none or an earlier one took it.
    pub fn label(&self, change: usize) -> String {
        match self.all[change].number {
            Some(number) if self.by_number[&number] == change => number.to_string(),
            _ => hex::encode(&self.head(change).id[..5]),
        }
    }

    /// The pull request that the forge says landed the change.
    pub fn landing(&self, change: usize) -> Option<&'a Landing> {
        self.landings.get(&self.all[change].head)
    }

    pub fn title(&self, change: usize) -> &'a str {
        let stated = self.landing(change).and_then(|landing| landing.title.as_deref());
        stated.unwrap_or_else(|| title_and_body(&self.titled(change).text).0)
    }

    /// All that was written about the change: its pull request, then each commit.
    pub fn messages(&self, change: usize) -> impl Iterator<Item = &'a Message> {
        let stated = self.landing(change).map(|landing| &landing.message);
        stated.into_iter().chain(self.commits(change).map(|commit| &commit.message))
    }

    /// The commit whose message names the change.
    pub fn titled(&self, change: usize) -> &'a Commit {
        let (head, kind) = (self.index.commit(self.all[change].head), self.all[change].kind);
        let is_bare_merge =
            kind == Kind::Merge && title_and_body(&head.text).0.starts_with("Merge");
        if is_bare_merge || kind == Kind::Rebase {
            self.plain_commits(change).next().unwrap_or(head)
        } else {
            head
        }
    }

    /// Whether `earlier` had landed in the commit that `later` landed on.
    pub fn precedes(&self, earlier: usize, later: usize) -> bool {
        let place = |commit: u32| self.places[commit as usize];
        let head = self.all[earlier].head;
        let (Some(goal), Some(base)) = (place(head), self.all[later].base) else { return false };
        // All that comes before a commit on the mainline, or on its own branch, is its ancestor.
        let is_after = |here: Place| {
            here.mainline > goal.order || (here.branch..=here.order).contains(&goal.order)
        };
        // Most others are on one long branch, which need not be walked.
        if place(base).is_some_and(is_after) || self.index.descends(base, head) {
            return true;
        }
        let (mut waiting, mut seen) = (vec![base], FxHashSet::default());
        while let Some((commit, here)) = waiting.pop().and_then(|at| Some((at, place(at)?))) {
            if is_after(here) {
                return true;
            }
            if here.order > goal.order && here.mainline >= goal.mainline && seen.insert(commit) {
                waiting.extend(&self.index[commit].parents);
            }
        }
        false
    }
}

/// The styles of numbering to believe: those of the forge in use now, since an earlier one's clash.
fn styles(index: &Index, mainline: &[u32]) -> Vec<Style> {
    let numbered = mainline.iter().rev().filter_map(|&commit| index[commit].number);
    let recent: Vec<Style> = numbered.map(|(_, style)| style).take(200).collect();
    let count = |style| recent.iter().filter(|&&other| other == style).count();
    let others = [Style::Ticket, Style::GitLab, Style::Bitbucket, Style::Azure];
    match others.into_iter().find(|&style| count(style) * 2 > recent.len()) {
        Some(style) => vec![style],
        None => vec![Style::GitHub, Style::Suffix],
    }
}

struct Grouper<'a> {
    index: &'a Index,
    landings: &'a Landings,
    styles: Vec<Style>,
    seen: Vec<bool>,
    /// Commits after their parents, each with its branch's start here, which is 0 for the mainline.
    order: Vec<(u32, u32)>,
    all: Vec<Change>,
    /// The highest number that has landed on the mainline.
    highest: u32,
}

impl Grouper<'_> {
    /// The first-parent ancestors of `tip` that no earlier branch holds, oldest first.
    fn branch(&mut self, tip: u32) -> Vec<u32> {
        let ancestors =
            std::iter::successors(Some(tip), |&at| self.index[at].parents.first().copied());
        let mut branch: Vec<u32> = ancestors.take_while(|&at| !self.seen[at as usize]).collect();
        branch.iter().for_each(|&at| self.seen[at as usize] = true);
        branch.reverse();
        branch
    }

    fn number(&self, commit: u32, on_mainline: bool) -> Option<u32> {
        if let Some(landing) = self.landings.get(&commit)
            && !self.styles.contains(&Style::Ticket)
        {
            return Some(landing.number);
        }
        let (number, style) = self.index[commit].number?;
        // A pull request within a contributor's fork has that fork's own, low number.
        let from_a_fork = !on_mainline && self.highest > 50 && number < self.highest / 5;
        (self.styles.contains(&style) && !from_a_fork).then_some(number)
    }

    /// Whether other changes landed on this side branch.
    fn is_shared(&self, branch: &[u32], own_number: Option<u32>) -> bool {
        let mut suffixes = FxHashSet::default();
        branch.iter().any(|&at| {
            let commit = &self.index[at];
            let Some(number) = self.number(at, false).filter(|&n| Some(n) != own_number) else {
                return false;
            };
            // A lone `(#12)` that a person typed inside a pull request names an issue.
            commit.parents.len() > 1
                || commit.by_forge
                || self.landings.contains_key(&at)
                || suffixes.insert(number) && suffixes.len() > usize::from(own_number.is_some())
        })
    }

    /// Makes changes of a branch's commits, or adds them to `topic` if they are one piece of work.
    fn land(&mut self, branch: &[u32], mut topic: Option<&mut Vec<u32>>, on_mainline: bool) {
        let (index, start) = (self.index, self.order.len() as u32);
        for &head in branch {
            let commit = &index[head];
            let number = self.number(head, on_mainline);
            let (mut commits, landed) = (Vec::new(), self.all.len());
            for &parent in commit.parents.iter().skip(1) {
                let side = self.branch(parent);
                let is_long_lived = commit.is_sync || side.len() > MAX_TOPIC_COMMITS;
                let is_one_piece = !self.is_shared(&side, number)
                    && (number.is_some() || topic.is_some() || !is_long_lived);
                self.land(&side, is_one_piece.then_some(&mut commits), false);
            }
            commits.push(head);
            self.order.push((head, start));
            if let Some(topic) = &mut topic {
                topic.append(&mut commits);
                continue;
            }
            let kind = match (commit.parents.len(), number) {
                (2.., _) if self.all.len() > landed => Kind::Bundle,
                (2.., _) => Kind::Merge,
                (_, Some(_)) if !self.styles.contains(&Style::Ticket) => Kind::Squash,
                _ => Kind::Direct,
            };
            if on_mainline {
                self.highest = self.highest.max(number.unwrap_or(0));
            }
            self.push(Change {
                kind,
                number,
                base: commit.parents.first().copied(),
                head,
                commits,
            });
        }
    }

    /// Adds a change, joined with the commits just before it if they were rebased together.
    fn push(&mut self, mut change: Change) {
        let is_plain = |change: &Change| !matches!(change.kind, Kind::Merge | Kind::Bundle);
        let stated_base = self.landings.get(&change.head).and_then(|landing| landing.base);
        let (mut start, mut base) = (self.all.len(), change.base);
        while let Some(before) = start.checked_sub(1).map(|at| &self.all[at]) {
            let belongs = match stated_base {
                Some(_) => base != stated_base,
                None => change.kind == Kind::Squash && before.number == change.number,
            };
            if !(belongs && is_plain(&change) && is_plain(before) && Some(before.head) == base) {
                break;
            }
            (start, base) = (start - 1, before.base);
        }
        if start < self.all.len() && (stated_base.is_none() || base == stated_base) {
            let numbers = self.all[start..].iter().filter_map(|earlier| earlier.number);
            change.number = change.number.or(numbers.max());
            let earlier = self.all.drain(start..).flat_map(|change| change.commits);
            change.commits = earlier.chain([change.head]).collect();
            (change.kind, change.base) = (Kind::Rebase, base);
        }
        self.all.push(change);
    }
}

#[cfg(test)]
mod tests {
    use git2::{Oid, Repository};

    use super::*;
    use crate::funnel::mine::random_history;
    use crate::funnel::mine::trace::{parse_id, trace};

    #[test]
    fn a_change_precedes_another_exactly_when_git_finds_it_among_the_ancestors_of_its_base() {
        let mut side_by_side = 0;
        for seed in 0..6 {
            let dir = tempfile::tempdir().unwrap();
            let clone = dir.path().join("clone");
            let tip = parse_id(&random_history::write(&clone, seed, 90).pop().unwrap().sha);
            let traced = trace("a/b", &clone, tip.unwrap(), dir.path()).unwrap();
            let index = &traced.index;
            // With a pull request for each commit, side branches hold changes of their own.
            let landing = |at: u32| {
                let (base, title, body, created_at) = Default::default();
                let message = Message::parse("", "a/b");
                (at, Landing { number: 1000 + at, base, title, body, created_at, message })
            };
            let landings = (0..index.len() as u32).map(landing).collect();
            let changes = Changes::group(&traced, &landings);
            let repository = Repository::open(&clone).unwrap();
            let oid = |at: u32| Oid::from_bytes(&index[at].id).unwrap();
            for (later, change) in changes.all.iter().enumerate() {
                let mut walk = repository.revwalk().unwrap();
                change.base.into_iter().for_each(|base| walk.push(oid(base)).unwrap());
                let ancestors: FxHashSet<Oid> = walk.map(Result::unwrap).collect();
                for (earlier, other) in changes.all.iter().enumerate() {
                    let expected = ancestors.contains(&oid(other.head));
                    side_by_side += usize::from(earlier < later && !expected);
                    assert_eq!(changes.precedes(earlier, later), expected, "seed {seed}");
                }
            }
        }
        assert!(side_by_side > 500, "only {side_by_side} pairs were on separate branches");
    }
}
