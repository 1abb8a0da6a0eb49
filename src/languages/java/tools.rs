//! Maven itself, and our Java programs, compiled once for each JDK.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use include_dir::{Dir, include_dir};

use super::{central, jdk};
use crate::engine::digest;
use crate::languages::environment::download::Downloader;
use crate::languages::environment::toolchain::Toolchain;
use crate::sandbox::files::{lock, remove};
use crate::sandbox::{Command, Sandbox};

/// The extension is written for this release, which runs on Java 8 and later.
const MAVEN_VERSION: &str = "3.9.9";
const MAVEN_CHECKSUM: &str = "4ec3f26fb1a692473aea0235c300bd20f0f9fe741947c82c1234cefd76ac3a3c";

static PROGRAMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/languages/java/programs");
static EXTENSION: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/languages/java/extension");
const COMPONENTS: &str = "foresight.Downloads\nforesight.Lifecycle\nforesight.Selection\n";

/// Commands find each folder by a variable, which an image keeps too.
pub const PROGRAMS_VARIABLE: &str = "FORESIGHT_JAVA";
/// Java 8 keeps its compiler in a jar of its own.
pub const COMPILER_VARIABLE: &str = "FORESIGHT_JAVAC";
pub const REPOSITORY_VARIABLE: &str = "FORESIGHT_MAVEN_REPOSITORY";

/// For a JVM that ends within seconds.
pub const SHORT_LIVED: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1500m"];

/// The adapters are compiled in each state, against its JUnit.
const COMPILE: &str = r#"javac -J-XX:TieredStopAtLevel=1 -nowarn -proc:none -source 8 -target 8 -d . \
    -cp "$MAVEN_HOME/lib/*:$FORESIGHT_JAVAC" $(ls *.java | grep -v -e JUnit4 -e Platform)"#;

pub struct Tools {
    pub jdk: Toolchain,
    maven: PathBuf,
    programs: PathBuf,
}

fn sources() -> impl Iterator<Item = (&'static Path, &'static [u8])> {
    PROGRAMS.files().chain(EXTENSION.files()).map(|file| (file.path(), file.contents()))
}

/// Changes with anything that could change a description.
pub fn version() -> String {
    digest(&(MAVEN_VERSION, sources().collect::<Vec<_>>()))
}

impl Tools {
    pub fn obtain(jdk: Toolchain, downloader: &Downloader) -> Result<Self> {
        let folder = std::path::absolute(downloader.context.cache_dir.join("tools"))?;
        let maven = folder.join(format!("apache-maven-{MAVEN_VERSION}"));
        let programs = folder.join(format!("java-{}-{}", jdk.series, version()));
        let tools = Self { jdk, maven, programs };
        let _making = lock(&folder.join("java.lock"))?;
        if !tools.maven.exists() {
            fetch_maven(&tools.maven).context("fetching Maven")?;
        }
        if !tools.programs.exists() {
            tools.compile(downloader)?;
        }
        Ok(tools)
    }

    fn compile(&self, downloader: &Downloader) -> Result<()> {
        let partial = self.programs.with_extension("partial");
        remove(&partial);
        fs::create_dir_all(partial.join("extension/META-INF/sisu"))?;
        fs::write(partial.join("extension/META-INF/sisu/javax.inject.Named"), COMPONENTS)?;
        sources().try_for_each(|(name, text)| fs::write(partial.join(name), text))?;
        let mut command = downloader.command(COMPILE, &partial, &self.jdk);
        self.show_jdk(&mut command);
        self.show_maven(downloader.sandbox, &mut command);
        let compiled = downloader.run_offline(&command)?;
        compiled
            .map_err(|why| anyhow!("{} does not compile the test launcher: {why}", self.jdk))?;
        Ok(fs::rename(partial, &self.programs)?)
    }

    fn show_jdk(&self, command: &mut Command) {
        jdk::show_settings(&self.jdk, command);
        command.set(COMPILER_VARIABLE, self.jdk.root().join("lib/tools.jar").display().to_string());
    }

    /// For a command that has the JDK mounted.
    pub fn show_programs(&self, sandbox: &Sandbox, command: &mut Command) {
        const GUEST: &str = "/opt/foresight/java";
        self.show_jdk(command);
        command.read_only(&self.programs, GUEST);
        command.set(PROGRAMS_VARIABLE, sandbox.inside(&self.programs, GUEST).display().to_string());
    }

    pub fn show_maven(&self, sandbox: &Sandbox, command: &mut Command) {
        const GUEST: &str = "/opt/foresight/maven";
        command.read_only(&self.maven, GUEST);
        command.set("MAVEN_HOME", sandbox.inside(&self.maven, GUEST).display().to_string());
    }
}

fn fetch_maven(destination: &Path) -> Result<()> {
    let name = format!("apache-maven-{MAVEN_VERSION}");
    let path = format!("org/apache/maven/apache-maven/{MAVEN_VERSION}/{name}-bin.zip");
    let archive = central::fetch(&central::client()?, &path, MAVEN_CHECKSUM)?;
    let partial = destination.with_added_extension("partial");
    remove(&partial);
    zip::ZipArchive::new(Cursor::new(archive))?.extract(&partial)?;
    fs::rename(partial.join(name), destination)?;
    Ok(fs::remove_dir(partial)?)
}

/// The shell command that takes `modules` of the project in `root` through the extension; all of
/// them if none is named. `options` are shell words.
pub fn maven_script(root: &str, modules: &[&str], options: &str) -> Result<String> {
    let modules = Vec::from_iter(modules.iter().map(|folder| format!("./{folder}"))).join(":");
    let [root, modules] =
        [&format!("./{root}"), &modules].map(|text| shlex::try_quote(text).map(String::from));
    let (root, modules, speed) = (root?, modules?, SHORT_LIVED.join(" "));
    Ok(format!(
        r#"MAVEN_SKIP_RC=1 MAVEN_BASEDIR="$(cd {root} && pwd)" MAVEN_OPTS="{speed} $MAVEN_OPTS" sh "$MAVEN_HOME/bin/mvn" \
        --batch-mode --quiet --threads 1 --file {root}/pom.xml -Dmaven.repo.local="${REPOSITORY_VARIABLE}" \
        -Dmaven.ext.class.path="${PROGRAMS_VARIABLE}:${PROGRAMS_VARIABLE}/extension" -Dforesight.modules={modules} {options} test"#
    ))
}
