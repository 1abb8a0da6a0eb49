//! Compiles a state's modules with javac, and runs their tests through a launcher of ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use url::form_urlencoded::Serializer;

use super::maven::Maven;
use super::modules::{self, Module, Sources, in_tree};
use super::tools::{self, COMPILER_VARIABLE, PROGRAMS_VARIABLE, REPOSITORY_VARIABLE};
use crate::git::paths::{file_name, parent};
use crate::languages::Ecosystem;
use crate::languages::environment::download::is_inner_path;
use crate::languages::runner::compiled::command_in;
use crate::languages::runner::steps::Steps;
use crate::languages::runner::{Launcher, Round, Runner, Session};
use crate::model::report::{CollectionError, Report, StateStatus};
use crate::model::selection::Filter;
use crate::sandbox::files::{folder_within, remove};
use crate::sandbox::{Command, TREE};

const LAUNCHERS: &str = "/opt/foresight/launchers";

pub struct JUnit;

impl Runner for JUnit {
    fn run(&self, session: &Session, base: &Command, log: &mut dyn Write) -> Result<Report> {
        let Ecosystem::Maven(maven) = &session.environment.ecosystem else {
            bail!("Java's tests need a Maven environment");
        };
        let (state, steps) = (State::new(maven, session, base)?, Steps::new(session, base));
        for command in state.build(base)? {
            if let Some(stopped) = steps.build(&command, log)? {
                return Ok(stopped);
            }
        }
        let mut report = Report::default();
        for file in
            session.files.iter().filter(|file| state.chosen.values().all(|own| !own.contains(file)))
        {
            let message =
                "it is among the test sources of no module that Maven has described".into();
            report.collection_errors.push(CollectionError { file: file.clone(), message });
        }
        for (&index, files) in &state.chosen {
            let launcher = &ModuleTests { state: &state, index };
            let session = Session { runner: launcher, files, ..*session };
            let part = session.run(&steps.in_time(base), log)?;
            report.tests.extend(part.tests);
            report.collection_errors.extend(part.collection_errors);
            if part.state_status != StateStatus::Ran {
                (report.state_status, report.detail) = (part.state_status, part.detail);
                break;
            }
        }
        report.sort();
        Ok(report)
    }

    fn test_cmd(&self, files: &[String]) -> String {
        format!("mvn {}", test_arguments(files).join(" "))
    }
}

pub fn test_arguments(files: &[String]) -> Vec<String> {
    let classes =
        Vec::from_iter(files.iter().map(|file| file_name(file).trim_end_matches(".java")));
    let only = format!("-Dtest={}", classes.join(","));
    vec!["test".into(), only, "-Dsurefire.failIfNoSpecifiedTests=false".into()]
}

/// One state, with its folders as commands see them.
struct State<'a> {
    maven: &'a Maven,
    session: &'a Session<'a>,
    /// The files to run, by the index of their module.
    chosen: BTreeMap<usize, Vec<String>>,
    tree: String,
    repository: &'a str,
    programs: &'a str,
    launchers: String,
}

impl<'a> State<'a> {
    fn new(maven: &'a Maven, session: &'a Session<'a>, base: &'a Command) -> Result<Self> {
        let mut chosen: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for file in session.files {
            if let Some(index) = maven.modules.iter().position(|module| module.has_test(file)) {
                chosen.entry(index).or_default().push(file.clone());
            }
        }
        let launchers = session.scratch.join("launchers");
        remove(&launchers);
        fs::create_dir_all(&launchers)?;
        let inside = |host: &Path, guest| session.sandbox.inside(host, guest).display().to_string();
        let variable = |name| base.env.get(name).with_context(|| format!("{name} is not set"));
        Ok(Self {
            maven,
            session,
            chosen,
            tree: inside(session.tree, TREE),
            repository: variable(REPOSITORY_VARIABLE)?,
            programs: variable(PROGRAMS_VARIABLE)?,
            launchers: inside(&launchers, LAUNCHERS),
        })
    }

    fn place(&self, text: &str) -> String {
        text.replace(modules::TREE, &self.tree).replace(modules::REPOSITORY, self.repository)
    }

    /// A line for `Job.java`.
    fn job(&self, lists: &[(&str, &[String])]) -> String {
        let mut line = Serializer::new(String::new());
        for (key, values) in lists {
            line.extend_pairs(values.iter().map(|value| (key, self.place(value))));
        }
        line.finish() + "\n"
    }

    /// Clears the tree of any build output, and gives the commands that make it anew.
    fn build(&self, base: &Command) -> Result<Vec<Command>> {
        let (tree, modules) = (self.session.tree, &self.maven.modules);
        let outputs =
            modules.iter().flat_map(|one| [&one.target, &one.main.output, &one.test.output]);
        for path in outputs.filter_map(|path| in_tree(path)).filter(|path| is_inner_path(path)) {
            if let Some(folder) = folder_within(tree, Path::new(parent(path))) {
                remove(&folder.join(file_name(path)));
            }
        }

        // From the last module back, since each needs only earlier ones.
        let (mut needed, mut jobs) = (BTreeSet::new(), Vec::new());
        let mut generating = BTreeSet::new();
        for (index, module) in modules.iter().enumerate().rev() {
            for (sources, is_test) in [(&module.test, true), (&module.main, false)] {
                let is_needed = needed.contains(sources.output.as_str());
                if is_needed || is_test && self.chosen.contains_key(&index) {
                    needed.extend(sources.inputs());
                    generating.extend(in_tree(&module.folder).filter(|_| module.generates));
                    jobs.push(self.jobs(index, sources, is_test, is_needed));
                }
            }
        }

        let mut commands = Vec::new();
        if !generating.is_empty() {
            super::resolve::impose(tree, &self.maven.root, &self.maven.files)?;
            let script =
                tools::maven_script(&self.maven.root, &Vec::from_iter(generating), "--offline")?;
            commands.push(command_in(base, "", &["sh", "-c", &script]));
        }
        let class_path = format!(
            "{}:{}",
            self.programs,
            base.env.get(COMPILER_VARIABLE).map_or("-", String::as_str)
        );
        let program = ["-Xss8m", "-cp", &class_path, "foresight.Build", self.programs];
        let mut compile =
            command_in(base, "", &[&["java"], &tools::SHORT_LIVED[..], &program].concat());
        compile.writable(self.session.scratch.join("launchers"), LAUNCHERS);
        compile.stdin = jobs.into_iter().rev().collect::<String>().into_bytes();
        commands.push(compile);
        Ok(commands)
    }

    /// With `is_whole`, all test sources are compiled, because another module uses them.
    fn jobs(&self, index: usize, sources: &Sources, is_test: bool, is_whole: bool) -> String {
        use std::slice::from_ref as one;
        let (module, mut jobs) = (&self.maven.modules[index], String::new());
        // Where Maven runs, it has copied them.
        for resources in sources.resources.iter().filter(|_| !module.generates) {
            let output =
                Path::new(&self.place(&sources.output)).join(self.place(&resources.target));
            jobs += &self.job(&[
                ("resources", one(&resources.folder)),
                ("output", &[output.display().to_string()]),
                ("include", &resources.includes),
                ("exclude", &resources.excludes),
            ]);
        }
        let flag = |is_set: bool| vec![String::new(); usize::from(is_set)];
        jobs + &self.job(&[
            ("output", one(&sources.output)),
            ("encoding", one(&sources.encoding)),
            ("root", &sources.roots),
            ("include", &sources.includes),
            ("exclude", &sources.excludes),
            ("library", &sources.libraries),
            ("processor", &sources.processors),
            ("option", &sources.options),
            ("tests", &flag(is_test)),
            ("whole", &flag(is_whole)),
            // A trial is to show all that the environment lacks.
            ("strict", &flag(self.session.collect_only)),
            ("file", self.chosen.get(&index).map_or(&[], Vec::as_slice)),
            ("adapter", &module.adapters),
            ("launcher", &[self.launcher(index)]),
        ])
    }

    fn launcher(&self, index: usize) -> String {
        format!("{}/{index}", self.launchers)
    }
}

/// The chosen tests of one module, which has a class path and a working folder of its own.
struct ModuleTests<'a> {
    state: &'a State<'a>,
    index: usize,
}

impl Launcher for ModuleTests<'_> {
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()> {
        let (state, launcher) = (self.state, self.state.launcher(self.index));
        let Module { folder, test, adapters, options, .. } = &state.maven.modules[self.index];
        let own = [state.programs, &launcher, &test.output];
        let class_path = own.into_iter().chain(test.libraries.iter().map(String::as_str));
        let class_path = state.place(&class_path.collect::<Vec<_>>().join(":"));
        // The default is a share of the machine's memory, not of the state's.
        let heap = format!("-Xmx{}m", command.limits.memory_bytes >> 21);
        let options: Vec<String> = options.iter().map(|option| state.place(option)).collect();
        let mut args = vec!["java", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UseSerialGC", &heap];
        args.extend(options.iter().map(String::as_str));
        args.extend(["-cp", &class_path, "foresight.Launch"]);
        *command = command_in(command, in_tree(folder).unwrap_or_default(), &args);
        command.read_only(round.session.scratch.join("launchers"), LAUNCHERS);

        let mut job = Serializer::new(String::new());
        job.append_pair("token", round.token).append_pair("launcher", &launcher);
        job.extend_pairs(adapters.iter().map(|name| ("adapter", name)));
        job.extend_pairs(round.finished.iter().map(|key| ("finished", key)));
        job.extend_pairs(round.session.collect_only.then_some(("collect_only", "")));
        let Filter { only, survey, .. } = round.session.selection.filter();
        job.extend_pairs(only.iter().flatten().map(|id| ("only", id)));
        if let Some(survey) = survey {
            job.append_pair("seconds", &survey.seconds.to_string());
            job.extend_pairs(survey.touched.iter().map(|name| ("touched", name)));
        }
        command.stdin = job.finish().into_bytes();
        Ok(())
    }

    fn test_cmd(&self, files: &[String]) -> String {
        JUnit.test_cmd(files)
    }
}
