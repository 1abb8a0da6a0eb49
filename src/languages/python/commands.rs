//! The install commands of CI workflows and nox sessions, as lines of a requirements file.

use std::sync::LazyLock;

use regex::Regex;

/// Options of pip whose value is no requirement.
const WITH_VALUE: &[&str] = &[
    "-c",
    "-f",
    "-i",
    "--index-url",
    "--extra-index-url",
    "--python",
    "--only-binary",
    "--no-binary",
];

pub fn in_workflow(text: &str) -> Vec<String> {
    let text = text.replace("\\\n", " ");
    let commands = text.lines().flat_map(|line| line.split(['&', '|']));
    let arguments =
        commands.filter_map(|command| shlex::split(command.split_once("pip install ")?.1));
    arguments.flat_map(requirement_lines).collect()
}

/// Of the sessions whose names start with `test`.
pub fn in_noxfile(text: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"\.install\(([^)]*)\)", r#""([^"]*)"|'([^']*)'"#]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [call, string] = &*PATTERNS;
    let sessions = text.split("\ndef ").filter(|function| function.starts_with("test"));
    let calls = sessions.flat_map(|session| call.captures_iter(session));
    let strings = |call: regex::Captures| {
        string.captures_iter(&call[1]).map(|found| found.extract::<1>().1[0].to_owned()).collect()
    };
    calls.map(strings).flat_map(requirement_lines).collect()
}

fn requirement_lines(arguments: Vec<String>) -> Vec<String> {
    let (mut words, mut lines) = (arguments.into_iter(), Vec::new());
    // What follows a template's expression cannot be told from its parts.
    while let Some(word) = words.next().filter(|word| !word.contains(['$', '{'])) {
        match &*word {
            "-r" | "--requirement" => lines.extend(words.next().map(|file| format!("-r {file}"))),
            option if WITH_VALUE.contains(&option) => drop(words.next()),
            option if option.starts_with('-') => {}
            _ => lines.push(word),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_installed_is_read() {
        let workflow = "- run: |\n    python -m pip install -U 'a<2' \\\n -r ci.txt && pytest -x\n    \
                        uv pip install --python 3.12 -e .[test] b==${{ matrix.b }}\n";
        assert_eq!(in_workflow(workflow), ["a<2", "-r ci.txt", ".[test]"]);
        let noxfile = "\ndef lint(s):\n  s.install('ruff')\n\ndef tests(s):\n  s.install(\n\"a\", '-r', 'b.txt')\n";
        assert_eq!(in_noxfile(noxfile), ["a", "-r b.txt"]);
    }
}
