//! The INI dialect of `setup.cfg`, `tox.ini` and `pytest.ini`.

use std::collections::BTreeMap;

/// The keys of one section, if it is there. Indented lines continue a value.
pub fn section(text: &str, name: &str) -> Option<BTreeMap<String, String>> {
    let header = format!("[{name}]");
    let mut lines = text.lines();
    lines.find(|line| line.starts_with(&header))?;
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in lines.take_while(|line| !line.starts_with('[')) {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        match entries.last_mut() {
            Some((_, value)) if line.starts_with([' ', '\t']) => {
                value.extend((!value.is_empty()).then_some('\n'));
                value.push_str(content);
            }
            _ => entries.extend(
                content.split_once(['=', ':']).map(|(k, v)| (k.trim().into(), v.trim().into())),
            ),
        }
    }
    Some(entries.into_iter().collect())
}
