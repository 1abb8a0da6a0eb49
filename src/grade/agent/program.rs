//! Finds the programs that an agent's command starts, and what they need in order to run.
//!
//! Only programs and the scripts given to interpreters are looked for. Any other path in the
//! command stays out of view, unless the user mounts it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Words after which the program is still to come.
static PRELUDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\w+=|-|\d+[smh]?$|(env|exec|nice|timeout|then|else|do)$)").unwrap()
});
static INTERPRETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|/)(sh|bash|zsh|node|perl|ruby|python[\d.]*)$").unwrap());

const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/bin", "/sbin"];
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Program {
    /// The command, with full paths for what lies outside the system's folders.
    pub command: String,
    /// Files and folders to show, and then those among them to hide.
    pub shown: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
    /// Folders for the end of `PATH`.
    pub search_path: BTreeSet<PathBuf>,
    /// A hash of each script that the command names by its path: an edited script is another agent.
    pub scripts: Vec<String>,
}

impl Program {
    pub fn of(command: &str) -> Self {
        let mut program = Self { command: command.to_owned(), ..Self::default() };
        for words in simple_commands(command) {
            let mut words = words.iter().skip_while(|word| PRELUDE.is_match(word));
            let Some(name) = words.next() else { continue };
            if name.contains('/') {
                program.add_file(name);
            } else if let Some(path) = program.add_named(name).filter(|_| name != "node") {
                program.spell_out(name, &path);
            }
            let script = words.find(|word| !["-u", "-e", "-x", "-eu"].contains(&word.as_str()));
            if let Some(script) =
                script.filter(|word| INTERPRETER.is_match(name) && !word.starts_with('-'))
            {
                program.add_file(script);
            }
        }
        program
    }

    fn add_file(&mut self, word: &str) {
        let at_home = word.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        let Some(path) = settled(&at_home.unwrap_or_else(|| word.into())) else { return };
        if path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_SCRIPT_BYTES) {
            self.scripts.extend(fs::read(&path).map(|bytes| blake3::hash(&bytes).to_string()));
        }
        self.show(&path, 0);
        // Some of the system's programs act on the name by which they are called.
        if !(is_system(Path::new(word)) && is_system(&path)) {
            self.spell_out(word, &path);
        }
    }

    /// Shows the user's program `name`, unless the sandbox has one.
    fn add_named(&mut self, name: &str) -> Option<PathBuf> {
        // The task's environment has these, and the user's would be the wrong ones.
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if crate::languages::is_conventional(unversioned, |of| of.programs) {
            return None;
        }
        let in_system = which::which_in(name, Some("/usr/bin:/bin"), "/").ok();
        let mut path =
            in_system.clone().filter(|_| name != "node").or_else(|| which::which(name).ok())?;
        if path.parent()?.ends_with("shims") {
            let answer = std::process::Command::new("pyenv").args(["which", name]).output().ok()?;
            path = String::from_utf8(answer.stdout).ok()?.trim().into();
        }
        let path = settled(&path)?;
        self.show(&path, 0);
        if name == "node" {
            self.search_path.extend(path.parent().map(Path::to_owned));
        }
        in_system.is_none().then_some(path)
    }

    fn show(&mut self, path: &Path, depth: usize) {
        let is_modules = |folder: &&Path| folder.ends_with("node_modules");
        if let Some(venv) = venv_of(path) {
            self.show_venv(venv);
        } else if let Some(prefix) = path.ancestors().nth(2).filter(|_| is_python(path)) {
            self.show_python(prefix);
            self.shown.extend(site_packages(prefix));
        } else if let Some(modules) = path.ancestors().filter(is_modules).last() {
            self.shown.insert(modules.to_owned());
        } else if !is_system(path) {
            self.shown.insert(path.to_owned());
        }
        match shebang(path).filter(|_| depth < 4).as_deref() {
            Some([env, .., name]) if env.ends_with("/env") && name == "node" => {
                drop(self.add_named(name))
            }
            // A script with the system's Python must not bring the system's packages, unless it is one.
            Some([interpreter, ..]) if !is_system(Path::new(interpreter)) || is_system(path) => {
                if let Some(interpreter) = settled(Path::new(interpreter)) {
                    self.show(&interpreter, depth + 1);
                }
            }
            _ => {}
        }
    }

    /// A virtual environment needs the Python that it was made from, but not that one's packages.
    fn show_venv(&mut self, venv: &Path) {
        self.shown.insert(venv.to_owned());
        let settings = fs::read_to_string(venv.join("pyvenv.cfg")).unwrap_or_default();
        let home =
            settings.lines().find_map(|line| line.strip_prefix("home")?.trim().strip_prefix('='));
        let named = home.and_then(|home| Some(Path::new(home.trim()).parent()?.to_owned()));
        let real = venv.join("bin/python").canonicalize().ok();
        for prefix in
            named.as_deref().into_iter().chain(real.as_deref().and_then(|p| p.ancestors().nth(2)))
        {
            self.show_python(prefix);
            self.hidden.extend(site_packages(prefix));
        }
    }

    fn show_python(&mut self, prefix: &Path) {
        let parts = ["bin", "lib", "lib64", "ssl"].map(|part| prefix.join(part));
        self.shown.extend(parts.into_iter().filter(|part| part.exists() && !is_system(part)));
    }

    /// Puts `path` in the place of `word`, which would mean nothing from the workspace.
    fn spell_out(&mut self, word: &str, path: &Path) {
        let path = path.to_string_lossy();
        let pattern = format!(r#"(^|[\s;&|(])(['"]?){}['"]?($|[\s;&|)])"#, regex::escape(word));
        if let (Ok(pattern), Ok(quoted)) = (Regex::new(&pattern), shlex::try_quote(&path)) {
            let spelt = |found: &regex::Captures| match found[0].matches(['\'', '"']).count() {
                1 => found[0].to_owned(),
                _ => format!("{}{quoted}{}", &found[1], &found[3]),
            };
            self.command = pattern.replace(&self.command, spelt).into_owned();
        }
    }
}

/// The words of each command in a list or pipeline, up to the first here-document.
fn simple_commands(command: &str) -> Vec<Vec<String>> {
    let text =
        command.split("<<").next().unwrap_or_default().replace("\\\n", " ").replace('\n', " ; ");
    let mut commands = vec![Vec::new()];
    for word in shlex::Shlex::new(&text) {
        let is_operator = matches!(&*word, "&&" | "||" | "|" | "&" | ";");
        if let Some(words) = commands.last_mut().filter(|_| !is_operator) {
            words.push(word.trim_end_matches(';').to_owned());
        }
        if is_operator || word.ends_with(';') {
            commands.push(Vec::new());
        }
    }
    commands
}

/// The full path of a file, with links followed, except the one that makes a Python a venv's.
fn settled(path: &Path) -> Option<PathBuf> {
    let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
    let path = Some(folder.join(path.file_name()?)).filter(|path| path.is_file())?;
    if venv_of(&path).is_some() { Some(path) } else { path.canonicalize().ok() }
}

fn venv_of(program: &Path) -> Option<&Path> {
    let folder = program.parent().filter(|folder| folder.ends_with("bin"))?;
    folder.parent().filter(|venv| venv.join("pyvenv.cfg").is_file())
}

fn is_python(path: &Path) -> bool {
    let path = path.to_string_lossy();
    INTERPRETER.captures(&path).is_some_and(|found| found[2].starts_with("python"))
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        && !path.iter().any(|part| part == "src")
}

/// The folders of installed packages under a Python's or a venv's `prefix`.
pub fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let versions = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let folders = versions
        .flat_map(|lib| ["site-packages", "dist-packages"].map(|name| lib.path().join(name)));
    folders.filter(|folder| folder.is_dir()).collect()
}

fn shebang(path: &Path) -> Option<Vec<String>> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(512).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let words = start.lines().next()?.split_whitespace().filter(|word| !word.starts_with('-'));
    Some(words.map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_programs_and_their_scripts_are_shown() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in ["agent.sh", "answers.patch", "tool"] {
            fs::write(root.join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("tool", root.join("link")).unwrap();
        let at = root.display();
        let command = format!(
            "A=1 sh -e {at}/agent.sh {at}/answers.patch; timeout 5 '{at}/link' && cat {at}/answers.patch"
        );
        let program = Program::of(&command);
        assert_eq!(program.shown, BTreeSet::from([root.join("agent.sh"), root.join("tool")]));
        assert_eq!(
            program.command,
            command.replace(&format!("'{at}/link'"), &format!("{at}/tool"))
        );
        assert_eq!(Program::of(&format!("cat > x <<END\n{at}/tool\nEND")).shown, BTreeSet::new());
    }
}
