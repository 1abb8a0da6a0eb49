//! The conversation on one pull request or issue.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::post::{Author, LABELS, Pointer, Post, Repository, TIMELINE};
use super::shape::{List, Shape};
use super::{GitHub, repository_variables};

const COMMENT: &str = "author { login } url createdAt body";

const PULL: Shape = Shape {
    type_name: "PullRequest",
    fields: "number url title body author { login } createdAt lastEditedAt updatedAt \
             repository { nameWithOwner }",
    lists: &[
        LABELS,
        TIMELINE,
        List::of("comments", 100, Shape::flat(COMMENT)),
        List::of("reviews", 100, Shape::flat("author { login } url createdAt body state")),
        List::of(
            "reviewThreads",
            50,
            Shape {
                type_name: "PullRequestReviewThread",
                fields: "",
                lists: &[List::of(
                    "comments",
                    20,
                    Shape::flat("author { login } url createdAt body state"),
                )],
            },
        ),
        List::of("closingIssuesReferences", 50, Shape::flat("number repository { nameWithOwner }")),
    ],
};

const ISSUE: Shape = Shape {
    type_name: "Issue",
    fields: "number url title body author { login } createdAt lastEditedAt \
             reactions { totalCount } repository { nameWithOwner isPrivate }",
    lists: &[
        LABELS,
        List {
            field: "timelineItems",
            arguments: "itemTypes: [RENAMED_TITLE_EVENT], ",
            first: 30,
            item: Shape::flat("... on RenamedTitleEvent { createdAt previousTitle }"),
        },
        List::of("comments", 100, Shape::flat(COMMENT)),
    ],
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullThread {
    #[serde(flatten)]
    pub post: Post,
    pub updated_at: DateTime<Utc>,
    pub repository: Repository,
    pub comments: Vec<Comment>,
    pub reviews: Vec<Comment>,
    pub review_threads: Vec<ReviewThread>,
    pub closing_issues_references: Vec<Pointer>,
}

#[derive(Deserialize)]
pub struct ReviewThread {
    pub comments: Vec<Comment>,
}

#[derive(Deserialize)]
pub struct Issue {
    #[serde(flatten)]
    pub post: Post,
    pub reactions: Reactions,
    pub repository: Repository,
    pub comments: Vec<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reactions {
    pub total_count: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub author: Option<Author>,
    pub url: Option<String>,
    pub created_at: Option<DateTime<Utc>>,
    pub body: Option<String>,
    state: Option<String>,
}

impl Comment {
    /// An approval need have no words, and the token's owner also sees their own drafts.
    pub fn was_said(&self) -> bool {
        self.body.as_deref().is_some_and(|body| !body.trim().is_empty())
            && self.state.as_deref() != Some("PENDING")
    }
}

impl GitHub {
    /// What [`PullThread`] reads; null if `number` is no pull request.
    pub fn pull_thread(&self, repo: &str, number: i64) -> Result<Value> {
        self.numbered(repo, number, &PULL)
    }

    /// What [`Issue`] reads; null if `number` is no issue.
    pub fn issue(&self, repo: &str, number: i64) -> Result<Value> {
        let mut issue = self.numbered(repo, number, &ISSUE)?;
        if issue.is_object() {
            self.add_edits(&mut issue, ISSUE.type_name, "createdAt")?;
        }
        Ok(issue)
    }

    fn numbered(&self, repo: &str, number: i64, shape: &Shape) -> Result<Value> {
        let query = format!(
            "query Thread($owner: String!, $name: String!, $number: Int!) \
             {{ repository(owner: $owner, name: $name) {{ issueOrPullRequest(number: $number) \
             {{ __typename ... on {} {{ {} }} }} }} }}",
            shape.type_name,
            shape.selection()
        );
        let mut variables = repository_variables(repo);
        variables["number"] = number.into();
        let mut data = self.query(&query, variables, false)?;
        let found = data.pointer_mut("/repository/issueOrPullRequest").map(Value::take);
        let Some(mut node) = found.filter(|node| node["__typename"] == shape.type_name) else {
            return Ok(Value::Null);
        };
        self.complete(&mut node, shape)?;
        Ok(node)
    }
}
