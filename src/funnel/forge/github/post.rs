//! What pull requests and issues have in common, and what their text said at an earlier time.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::GitHub;
use super::shape::{List, Shape};

pub(super) const LABELS: List = List::of("labels", 20, Shape::flat("name"));

pub(super) const TIMELINE: List = List {
    field: "timelineItems",
    arguments: "itemTypes: [CROSS_REFERENCED_EVENT, RENAMED_TITLE_EVENT], ",
    first: 30,
    item: Shape::flat(
        "... on RenamedTitleEvent { createdAt previousTitle } \
         ... on CrossReferencedEvent { createdAt source { __typename \
           ... on Issue { number repository { nameWithOwner } } \
           ... on PullRequest { number repository { nameWithOwner } } } isCrossRepository }",
    ),
};

/// Despite its name, `diff` holds the whole text of a revision.
const EDITS: List = List::of("userContentEdits", 100, Shape::flat("editedAt deletedAt diff"));

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Post {
    pub number: i64,
    pub url: Option<String>,
    pub title: Option<String>,
    pub body: Option<String>,
    pub author: Option<Author>,
    pub created_at: DateTime<Utc>,
    pub last_edited_at: Option<DateTime<Utc>>,
    labels: Vec<Label>,
    pub timeline_items: Vec<Event>,
    #[serde(default)]
    user_content_edits: Vec<Edit>,
}

#[derive(Debug, Deserialize)]
pub struct Author {
    pub login: String,
}

#[derive(Debug, Deserialize)]
struct Label {
    name: String,
}

/// A new title, or a mention somewhere else.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub created_at: Option<DateTime<Utc>>,
    previous_title: Option<String>,
    pub source: Option<Pointer>,
    pub is_cross_repository: Option<bool>,
}

/// An issue or a pull request, in any repository.
#[derive(Debug, Deserialize)]
pub struct Pointer {
    #[serde(rename = "__typename")]
    pub type_name: Option<String>,
    pub number: i64,
    pub repository: Repository,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    pub name_with_owner: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    edited_at: DateTime<Utc>,
    deleted_at: Option<DateTime<Utc>>,
    diff: Option<String>,
}

impl Post {
    pub fn labels(&self) -> Vec<String> {
        self.labels.iter().map(|label| label.name.clone()).collect()
    }

    pub fn login(&self) -> Option<String> {
        self.author.as_ref().map(|author| author.login.clone())
    }

    pub fn title_at(&self, moment: DateTime<Utc>) -> Option<&str> {
        let later_renames = self.timeline_items.iter().filter_map(|event| {
            Some((event.created_at.filter(|&at| at > moment)?, event.previous_title.as_deref()?))
        });
        later_renames.min_by_key(|(at, _)| *at).map(|(_, title)| title).or(self.title.as_deref())
    }

    /// `None` if the revision of that time was deleted or is not recorded.
    pub fn body_at(&self, moment: DateTime<Utc>) -> Option<&str> {
        if self.last_edited_at.is_none_or(|at| at <= moment) {
            return self.body.as_deref();
        }
        let earlier = self.user_content_edits.iter().filter(|edit| edit.edited_at <= moment);
        let current = earlier.max_by_key(|edit| edit.edited_at)?;
        current.diff.as_deref().filter(|_| current.deleted_at.is_none())
    }
}

impl GitHub {
    /// Adds the revisions of a body that was edited after the time in the field `since`.
    pub(super) fn add_edits(&self, node: &mut Value, type_name: &str, since: &str) -> Result<()> {
        let time = |field: &str| DateTime::<Utc>::deserialize(&node[field]).ok();
        if time("lastEditedAt") > time(since) {
            node[EDITS.field] = self.pages(node, type_name, &EDITS, None)?.into();
        }
        Ok(())
    }
}
