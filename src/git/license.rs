//! Recognises a repository's licence.

use std::collections::BTreeSet;

use git2::{Commit, Repository};

/// SPDX ids and the phrases that mark each, in lower case with punctuation dropped.
/// Of two that start at the same place, the first holds.
const MARKS: &[(&str, &[&str])] = &[
    ("AGPL-3.0-only", &["gnu affero general public license version 3"]),
    ("LGPL-3.0-only", &["gnu lesser general public license version 3"]),
    ("LGPL-2.1-only", &["gnu lesser general public license version 2 1"]),
    ("GPL-3.0-only", &["gnu general public license version 3"]),
    ("GPL-2.0-only", &["gnu general public license version 2"]),
    ("MPL-2.0", &["mozilla public license version 2 0"]),
    ("EPL-2.0", &["eclipse public license v 2 0"]),
    ("Apache-2.0", &["apache license version 2 0"]),
    ("PSF-2.0", &["python software foundation license version 2"]),
    ("BSL-1.0", &["boost software license version 1 0"]),
    ("CC0-1.0", &["cc0 1 0 universal"]),
    ("Unlicense", &["free and unencumbered software released into the public domain"]),
    (
        "MIT",
        &["permission is hereby granted free of charge to any person obtaining a copy of this"],
    ),
    ("ISC", &["distribute this software for any purpose with or without fee", "provided that"]),
    ("BSD-3-Clause", &["redistribution and use in source and binary forms", "endorse or promote"]),
    ("BSD-2-Clause", &["redistribution and use in source and binary forms"]),
];

/// The licences of the files at the top, as an SPDX expression. Their texts do not say whether one
/// may choose among them, and to keep them all is enough either way.
pub fn detect(repository: &Repository, tip: &Commit) -> Option<String> {
    let tree = tip.tree().ok()?;
    let found = tree.iter().filter_map(|entry| {
        let name = entry.name_bytes().to_ascii_lowercase();
        let is_licence =
            ["licen", "copying", "unlicense"].iter().any(|n| name.starts_with(n.as_bytes()));
        let blob = is_licence.then(|| repository.find_blob(entry.id()).ok())??;
        identify(&crate::engine::text::decode(blob.content()))
    });
    let ids = Vec::from_iter(BTreeSet::from_iter(found));
    (!ids.is_empty()).then(|| ids.join(" AND "))
}

/// A file may go on with the licences of what it bundles, so the earliest counts.
fn identify(text: &str) -> Option<&'static str> {
    /// How far after its first phrase a licence's others may stand.
    const LENGTH: usize = 900;
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let text = words.collect::<Vec<_>>().join(" ").to_ascii_lowercase();
    let found = MARKS.iter().filter_map(|&(id, phrases)| {
        let start = text.find(phrases[0])?;
        let own = &text[start..text.len().min(start + LENGTH)];
        phrases.iter().all(|phrase| own.contains(phrase)).then_some((start, id))
    });
    found.min_by_key(|&(start, _)| start).map(|(_, id)| id)
}

#[cfg(test)]
mod tests {
    use super::identify;

    #[test]
    fn the_first_licence_in_a_file_counts() {
        let mit = include_str!("../../LICENSE");
        let bsd = "Redistribution and use in source and\r\n * binary forms, with or without";
        assert_eq!(identify(&format!("{mit}\n{bsd}")), Some("MIT"));
        assert_eq!(identify(&format!("{bsd}\n{mit}")), Some("BSD-2-Clause"));
        assert_eq!(identify(&format!("{bsd} … to endorse or promote")), Some("BSD-3-Clause"));
        assert_eq!(identify("   Apache License\n   Version 2.0, January"), Some("Apache-2.0"));
        assert_eq!(identify("All rights reserved."), None);
    }
}
