//! Describes a GraphQL selection once, to ask for it and then to page each list inside it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::GitHub;

pub struct Shape {
    /// The GraphQL type; needed only where there are `lists`.
    pub type_name: &'static str,
    pub fields: &'static str,
    pub lists: &'static [List],
}

/// A connection.
pub struct List {
    pub field: &'static str,
    /// Any besides `first` and `after`, each followed by a comma.
    pub arguments: &'static str,
    /// How many items come with the parent. The rest come a hundred at a time.
    pub first: usize,
    pub item: Shape,
}

impl Shape {
    pub const fn flat(fields: &'static str) -> Self {
        Self { type_name: "", fields, lists: &[] }
    }

    pub fn selection(&self) -> String {
        let id = if self.lists.is_empty() { "" } else { "id " };
        let lists = self.lists.iter().map(|list| list.selection(&format!("first: {}", list.first)));
        format!("{id}{} {}", self.fields, lists.collect::<Vec<_>>().join(" "))
    }
}

impl List {
    pub const fn of(field: &'static str, first: usize, item: Shape) -> Self {
        Self { field, arguments: "", first, item }
    }

    pub fn selection(&self, paging: &str) -> String {
        let Self { field, arguments, item, .. } = self;
        let nodes = item.selection();
        format!(
            "{field}({arguments}{paging}) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {nodes} }} }}"
        )
    }
}

/// A connection's items, less those that came as null, and the cursor of its next page.
pub fn open(connection: &mut Value) -> (Vec<Value>, Option<String>) {
    let page = &connection["pageInfo"];
    let next = page["endCursor"].as_str().filter(|_| page["hasNextPage"] == true).map(String::from);
    let items = match connection.get_mut("nodes").map(Value::take) {
        Some(Value::Array(items)) => items.into_iter().filter(Value::is_object).collect(),
        _ => Vec::new(),
    };
    (items, next)
}

impl GitHub {
    /// Replaces each connection in `node` by a plain array of all its items.
    pub(super) fn complete(&self, node: &mut Value, shape: &Shape) -> Result<()> {
        for list in shape.lists {
            let (mut items, next) = open(&mut node[list.field]);
            if next.is_some() {
                items.extend(self.pages(node, shape.type_name, list, next)?);
            }
            for item in &mut items {
                self.complete(item, &list.item)?;
            }
            node[list.field] = items.into();
        }
        Ok(())
    }

    /// The items of one of `node`'s lists, from `after` to the end.
    pub(super) fn pages(
        &self,
        node: &Value,
        type_name: &str,
        list: &List,
        mut after: Option<String>,
    ) -> Result<Vec<Value>> {
        let query = format!(
            "query More($id: ID!, $after: String) {{ node(id: $id) {{ ... on {type_name} {{ {} }} }} }}",
            list.selection("first: 100, after: $after")
        );
        let mut all = Vec::new();
        loop {
            let mut data =
                self.query(&query, json!({ "id": node["id"], "after": after }), false)?;
            let parent = data.get_mut("node").filter(|parent| parent.is_object());
            let (items, next) = open(&mut parent.context("it was deleted meanwhile")?[list.field]);
            all.extend(items);
            if next.is_none() {
                return Ok(all);
            }
            ensure!(next != after, "GitHub gave the same page of {} twice", list.field);
            after = next;
        }
    }
}
