//! Which module a folder is in, and which `go.work` a module.

use super::modules::{Go, directive};
use crate::git::paths::{folders, join, normal};

impl Go {
    /// The nearest folder from `folder` outwards that has the file `name`.
    fn nearest<'a>(&self, folder: &'a str, name: &str) -> Option<&'a str> {
        let mut around = [folder].into_iter().chain(folders(folder).rev()).chain([""]);
        around.find(|root| self.files.contains_key(&join(root, name)))
    }

    pub(super) fn module_of<'a>(&self, folder: &'a str) -> Option<&'a str> {
        self.nearest(folder, "go.mod")
    }

    /// The folder of the `go.work` that Go finds from `folder`, which need not list its module.
    pub(super) fn workspace_around<'a>(&self, folder: &'a str) -> Option<&'a str> {
        self.nearest(folder, "go.work")
    }

    /// The folder of the `go.work` that lists the module of `folder`.
    pub(super) fn workspace_of<'a>(&self, folder: &'a str) -> Option<&'a str> {
        let (module, workspace) = (self.module_of(folder)?, self.workspace_around(folder)?);
        self.members(workspace).iter().any(|(_, member)| member == module).then_some(workspace)
    }

    /// The modules of a workspace: each as its `go.work` spells it, and its folder.
    pub(super) fn members(&self, workspace: &str) -> Vec<(&str, String)> {
        let text = self.files.get(&join(workspace, "go.work")).map_or("", String::as_str);
        let (mut members, mut is_listing) = (Vec::new(), false);
        for line in text.lines().filter_map(|line| line.split("//").next()).map(str::trim) {
            let used = if is_listing { Some(line) } else { line.strip_prefix("use") };
            let Some(used) = used.map(str::trim) else { continue };
            is_listing = (is_listing || used.starts_with('(')) && !used.ends_with(')');
            let spelt = used.trim_matches(['(', ')', '"', ' ', '\t']);
            let folder = normal(&join(workspace, spelt)).filter(|_| !spelt.is_empty());
            members.extend(folder.map(|folder| (spelt, folder)));
        }
        members
    }

    pub(super) fn import_path(&self, folder: &str) -> String {
        let named = self.module_of(folder).and_then(|root| {
            let module = directive(&self.files[&join(root, "go.mod")], "module")?;
            Some(format!("{module}/{}", folder[root.len()..].trim_matches('/')))
        });
        named.as_deref().unwrap_or(folder).trim_end_matches('/').to_owned()
    }
}
