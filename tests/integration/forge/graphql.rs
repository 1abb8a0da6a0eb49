//! GitHub's GraphQL API in small: it gives only what a query selects, two items to a page.

use std::collections::HashMap;
use std::iter::Peekable;

use regex::Regex;
use serde_json::{Map, Value, json};

const PAGE: usize = 2;

#[derive(Default)]
struct Selection {
    /// A field, or for a fragment its type.
    name: String,
    is_fragment: bool,
    arguments: HashMap<String, Value>,
    children: Vec<Selection>,
}

/// `world` has the issues and pull requests of every repository. An array stands for a connection.
pub fn execute(world: &[Value], request: &Value) -> Value {
    let query = request["query"].as_str().unwrap();
    let token = Regex::new(r"\.\.\.|[$\w]+|[{}()\[\]]").unwrap();
    let mut tokens =
        token.find_iter(&query[query.find('{').unwrap() + 1..]).map(|t| t.as_str()).peekable();
    let root = &parse(&mut tokens, &request["variables"])[0];
    let argument = |name: &str| root.arguments[name].as_str().unwrap();
    let found = match root.name.as_str() {
        "node" => world.iter().find_map(|item| find_node(item, argument("id"))).cloned(),
        _ => repository(
            world,
            &format!("{}/{}", argument("owner"), argument("name")),
            &root.children[0],
        ),
    };
    let data = json!({ &root.name: select(&found.unwrap_or_default(), &root.children) });
    let missing = [json!([root.name]), json!([root.name, "issueOrPullRequest"])];
    let is_null = |pointer: &str| data.pointer(pointer).is_some_and(Value::is_null);
    match ["/repository", "/repository/issueOrPullRequest"]
        .iter()
        .position(|pointer| is_null(pointer))
    {
        Some(at) => {
            json!({"data": data, "errors": [{"type": "NOT_FOUND", "path": missing[at], "message": "Could not resolve"}]})
        }
        None => json!({ "data": data }),
    }
}

fn repository(world: &[Value], name: &str, asked: &Selection) -> Option<Value> {
    let items: Vec<_> =
        world.iter().filter(|item| item["repository"]["nameWithOwner"] == name).collect();
    let numbered = items.iter().find(|item| asked.arguments.get("number") == Some(&item["number"]));
    let mut pulls: Vec<_> =
        items.iter().filter(|item| item["__typename"] == "PullRequest").collect();
    pulls.sort_by_key(|pull| std::cmp::Reverse(pull["updatedAt"].as_str()));
    (!items.is_empty()).then(|| json!({ "pullRequests": pulls, "issueOrPullRequest": numbered }))
}

fn find_node<'a>(value: &'a Value, id: &str) -> Option<&'a Value> {
    let mut threads = value["reviewThreads"].as_array().into_iter().flatten().chain([value]);
    threads.find(|node| node["id"] == id)
}

/// The selections up to the closing brace.
fn parse<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    variables: &Value,
) -> Vec<Selection> {
    let mut selections = Vec::new();
    while let Some(name) = tokens.next().filter(|&token| token != "}") {
        let is_fragment = name == "...";
        let name = if is_fragment { tokens.nth(1).unwrap() } else { name }.to_owned();
        let mut selection = Selection { name, is_fragment, ..Selection::default() };
        if tokens.next_if_eq(&"(").is_some() {
            let words: Vec<_> = tokens.by_ref().take_while(|&token| token != ")").collect();
            for pair in words.windows(2) {
                let value = match pair[1].strip_prefix('$') {
                    Some(variable) => variables[variable].clone(),
                    None => serde_json::from_str(pair[1]).unwrap_or_default(),
                };
                selection.arguments.insert(pair[0].to_owned(), value);
            }
        }
        if tokens.next_if_eq(&"{").is_some() {
            selection.children = parse(tokens, variables);
        }
        selections.push(selection);
    }
    selections
}

fn select(value: &Value, selections: &[Selection]) -> Value {
    if let Some(items) = value.as_array() {
        return items.iter().map(|item| select(item, selections)).collect();
    }
    if selections.is_empty() || value.is_null() {
        return value.clone();
    }
    let mut selected = Map::new();
    for Selection { name, is_fragment, arguments, children } in selections {
        if *is_fragment {
            if value["__typename"] == name.as_str() {
                selected.extend(select(value, children).as_object().unwrap().clone());
            }
        } else if let Some(first) = arguments.get("first") {
            let items = value[name].as_array().map_or(&[][..], Vec::as_slice);
            let after = arguments.get("after").and_then(Value::as_str);
            let start = after.map_or(0, |cursor| cursor.parse().unwrap());
            let end = items.len().min(start + PAGE.min(first.as_u64().unwrap() as usize));
            let page = json!({
                "nodes": items[start..end],
                "pageInfo": { "hasNextPage": end < items.len(), "endCursor": end.to_string() },
            });
            selected.insert(name.clone(), select(&page, children));
        } else {
            selected.insert(name.clone(), select(&value[name], children));
        }
    }
    selected.into()
}
