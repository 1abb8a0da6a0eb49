//! Trac's tickets, from its CSV and RSS exports.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use quick_xml::events::Event;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::service::Service;
use crate::engine::http::{self, Client, Limits};

pub struct Trac {
    service: Service,
    site: url::Url,
}

/// What a query says of a ticket today.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub number: i64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TicketThread {
    pub ticket: Ticket,
    /// The query's RSS. Its CSV gives the day of the report only in an unnamed locale and zone.
    report: String,
    /// The ticket's RSS.
    history: String,
}

/// One save of a ticket: changed fields, a comment, or both.
#[derive(Debug, Default)]
pub struct Entry {
    pub author: Option<String>,
    pub url: Option<String>,
    pub created_at: Option<DateTime<Utc>>,
    /// Names the fields that changed, as in "status, summary changed; resolution set".
    title: String,
    html: String,
}

impl Trac {
    pub fn new(site: &str) -> Result<Self> {
        let client =
            Client::new(site, None, Limits::default())?.with_header("accept-language", "en");
        let site = http::parse_url(&format!("{}/", site.trim().trim_end_matches('/')))?;
        Ok(Self { service: Service::new(client), site })
    }

    /// Those of `numbers` that exist.
    pub fn tickets(&self, numbers: &[i64]) -> Result<Vec<Ticket>> {
        let ids = numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let columns = "col=id&col=summary&col=description&col=reporter&col=type&col=component";
        let csv = self.get(&format!("query?id={ids}&{columns}&order=id&max=0&format=csv"))?;
        let mut tickets = parse_tickets(&csv)?;
        for ticket in &mut tickets {
            ticket.url = format!("{}ticket/{}", http::shown(&self.site), ticket.number);
        }
        Ok(tickets)
    }

    pub fn thread(&self, number: i64) -> Result<Option<TicketThread>> {
        let found = self.tickets(&[number])?.into_iter().find(|ticket| ticket.number == number);
        let Some(ticket) = found else { return Ok(None) };
        let report = self.get(&format!("query?id={number}&format=rss"))?;
        let history = self.get(&format!("ticket/{number}?format=rss"))?;
        // An error page must not be archived as a ticket with no comments.
        parse_feed(&report)?;
        parse_feed(&history)?;
        Ok(Some(TicketThread { ticket, report, history }))
    }

    fn get(&self, path: &str) -> Result<String> {
        let url = self.site.join(path)?;
        Ok(self.service.send(url.as_str(), None, http::transient)?.success()?.text())
    }
}

impl TicketThread {
    pub fn created_at(&self) -> Option<DateTime<Utc>> {
        parse_feed(&self.report).ok()?.first()?.created_at
    }

    pub fn entries(&self) -> Vec<Entry> {
        parse_feed(&self.history).unwrap_or_default()
    }

    /// The summary and the description. The exports hold no old revisions, so one that was changed
    /// after `moment` is `None`.
    pub fn text_at(&self, moment: DateTime<Utc>) -> (Option<&str>, Option<&str>) {
        let mut later = self.entries();
        later.retain(|entry| entry.created_at.is_none_or(|at| at > moment));
        let stood =
            |field: &str| !later.iter().any(|entry| entry.title.to_lowercase().contains(field));
        let Ticket { title, body, .. } = &self.ticket;
        (stood("summary").then_some(title.as_str()), stood("description").then_some(body.as_str()))
    }
}

impl Entry {
    /// The comment as plain text, without the list of changed fields that comes before it.
    pub fn comment(&self) -> Option<String> {
        let html = self.html.trim_start();
        let has_fields = !self.title.is_empty() && html.starts_with("<ul>");
        let html = if has_fields { html.split_once("</ul>")?.1 } else { html };
        Some(plain_text(html)).filter(|text| !text.is_empty())
    }
}

fn parse_tickets(text: &str) -> Result<Vec<Ticket>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let headers = reader.headers()?.clone();
    // Headers are labels from Trac 1.0 on, and field names before.
    let column = |names: &[&str]| {
        headers.iter().position(|header| names.contains(&header.trim().to_lowercase().as_str()))
    };
    let (Some(id), Some(summary)) = (column(&["id", "ticket"]), column(&["summary"])) else {
        bail!("the reply is not a Trac query in CSV");
    };
    let tickets = reader.records().map(|record| {
        let record = record?;
        let field = |name: &str| column(&[name]).map_or("", |index| &record[index]);
        let labels = [field("type"), field("component")].into_iter();
        Ok(Ticket {
            number: record[id].trim_start_matches('#').parse().context("a ticket has no number")?,
            url: String::new(),
            title: record[summary].to_owned(),
            body: crate::engine::text::normalise(field("description")),
            author: field("reporter").to_owned(),
            labels: labels.filter(|label| !matches!(*label, "" | "--")).map(String::from).collect(),
        })
    });
    tickets.collect()
}

fn parse_feed(xml: &str) -> Result<Vec<Entry>> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let (mut entries, mut entry, mut whole) = (Vec::new(), None::<Entry>, false);
    loop {
        match (reader.read_event().context("the reply is not a Trac feed")?, &mut entry) {
            (Event::Start(tag), None) if tag.name().0 == "item" => entry = Some(Entry::default()),
            (Event::Start(tag), Some(entry)) => {
                let escaped = reader.read_text(tag.name())?.into_inner();
                let text = html_escape::decode_html_entities(escaped.trim()).into_owned();
                match tag.name().0 {
                    "author" | "dc:creator" => entry.author = Some(text),
                    "link" => entry.url = Some(text),
                    "pubDate" => {
                        entry.created_at = DateTime::parse_from_rfc2822(&text).ok().map(Into::into);
                    }
                    "title" => entry.title = text,
                    "description" => entry.html = text,
                    _ => {}
                }
            }
            (Event::End(tag), entry) => {
                entries.extend(entry.take());
                whole = tag.name().0 == "rss";
            }
            (Event::Eof, _) => break,
            _ => {}
        }
    }
    ensure!(whole, "the reply is not a whole Trac feed");
    Ok(entries)
}

fn plain_text(html: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<(/?\w+)[^>]*>").unwrap());
    static GAP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\n\s*\n").unwrap());
    let html = html.replace("\n</li>", "");
    let text = TAG.replace_all(&html, |tag: &regex::Captures| match &tag[1] {
        "li" => "\n- ",
        "br" | "/tr" | "pre" | "/pre" | "/ul" | "/ol" | "/p" => "\n",
        "/td" | "/th" => "\t",
        _ => "",
    });
    // Trac puts a zero-width space before each outside link.
    let text = html_escape::decode_html_entities(&text).replace('\u{200b}', "");
    GAP.replace_all(&crate::engine::text::normalise(&text), "\n\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use html_escape::encode_text;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn a_comment_survives_both_escapings_and_a_cut_feed_is_refused(
            comment in "x(</ul>|</item>|&amp;|[<>&\"é# a-c]){0,12}x",
            cut in any::<prop::sample::Index>(),
        ) {
            let html = format!("<ul><li>status</li></ul><p>{}</p>", encode_text(&comment));
            let feed = format!(
                "<rss><channel><title>T</title><item><title>status changed</title>\
                 <description>{}</description></item></channel></rss>",
                encode_text(&html)
            );
            prop_assert_eq!(parse_feed(&feed).unwrap()[0].comment(), Some(comment));
            prop_assert!(parse_feed(&feed[..feed.floor_char_boundary(cut.index(feed.len()))]).is_err());
        }
    }

    #[test]
    fn fuzzed_exports_give_no_more_entries_than_they_hold() {
        let feed = "<?xml version=\"1.0\"?><rss><channel><item><dc:creator>é</dc:creator><title>a set</title>\
            <pubDate>Fri, 01 Mar 2024 12:00:00 GMT</pubDate><description>&lt;ul&gt;&lt;li&gt;a&lt;/li&gt;\
            &lt;/ul&gt;&lt;p&gt;b &amp;#8203;<![CDATA[c]]></description></item></channel></rss>";
        crate::engine::fuzz::run(&[feed], |text| {
            let entries = parse_feed(text).unwrap_or_default();
            assert!(entries.len() <= text.matches("<item").count());
            assert!(entries.iter().filter_map(Entry::comment).all(|comment| !comment.is_empty()));
        });
        crate::engine::fuzz::run(
            &["\u{feff}id,Summary,Type,Description\r\n#1,é,Bug,\"a\r\nb\"\r\n2,x,--,\r\n"],
            |text| {
                let tickets = parse_tickets(text).unwrap_or_default();
                assert!(tickets.len() <= text.matches(['\r', '\n']).count());
            },
        );
    }
}
