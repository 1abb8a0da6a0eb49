//! The layers that `src/lib.rs` describes.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::project_root;

/// Each module's children, lowest first. One may use only those before it.
const LAYERS: [(&str, &str); 3] = [
    ("", "engine model git sandbox languages funnel grade release export cli"),
    ("engine", "error text fuzz table csv_file http project store sql pipeline"),
    ("funnel", "mine forge validate judge fair"),
];

/// Each Rust file's module path, and its code without its tests.
fn sources() -> Vec<(Vec<String>, String)> {
    let root = project_root().join("src");
    let read = |path: &Path| {
        let name = path.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?;
        let module = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
        let text = fs::read_to_string(path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        (!name.ends_with("/tests") && !name.ends_with("/fuzz")).then_some((module, code))
    };
    walkdir::WalkDir::new(&root)
        .into_iter()
        .filter_map(|entry| read(entry.unwrap().path()))
        .collect()
}

#[test]
fn a_layer_uses_only_those_below_it() {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\})?").unwrap();
    let mut checked = 0;
    for (module, code) in sources() {
        for found in path.captures_iter(&code) {
            let mut used: Vec<&str> = module.iter().map(String::as_str).collect();
            for part in [&found[1]].into_iter().chain(found[2].split("::").skip(1)) {
                match part {
                    "crate" => used.clear(),
                    "super" => drop(used.pop()),
                    _ => used.push(part),
                }
            }
            let listed = found.get(3).map_or("", |list| list.as_str());
            for last in listed.split(',').filter_map(|item| item.trim().split("::").next()) {
                let used = [&used[..], &[last]].concat();
                for (parent, children) in LAYERS {
                    let place = |path: &[&str]| {
                        let child = if parent.is_empty() {
                            path[0]
                        } else {
                            path.get(1).filter(|_| path[0] == parent)?
                        };
                        children.split(' ').position(|known| known == child)
                    };
                    let own = place(&Vec::from_iter(module.iter().map(String::as_str)));
                    if let Some((own, other)) = own.zip(place(&used)) {
                        assert!(other <= own, "{} uses {}", module.join("::"), used.join("::"));
                        checked += 1;
                    }
                }
            }
        }
    }
    assert!(checked > 500, "only {checked} paths were found");
}

#[test]
fn every_folder_is_a_layer_and_only_the_command_line_prints() {
    for (module, code) in sources()
        .into_iter()
        .filter(|(module, _)| !["lib", "main", "frames"].contains(&&*module[0]))
    {
        assert!(LAYERS[0].1.split(' ').any(|layer| layer == module[0]), "{module:?}");
        assert!(module[0] == "cli" || !code.contains("println!("), "{module:?} prints");
    }
}
