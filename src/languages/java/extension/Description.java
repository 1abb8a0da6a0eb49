package foresight;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.model.Resource;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.util.cli.CommandLineUtils;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/** How the current module is compiled and tested, in the form of `Module` in `modules.rs`. */
final class Description {
  private static final int JDK = release(System.getProperty("java.specification.version"));
  /** Options that change what compiles or how tests behave. Warnings, linters and agents are left out. */
  private static final String SHARED = "--enable-preview|--add-(opens|exports|modules)=(java|jdk)\\..*";
  private static final String FOR_COMPILER = SHARED + "|-parameters|-A.*|-XDignore.symbol.file.*";
  private static final String FOR_TESTS = SHARED + "|-D.*|-Xss.*|--illegal-access=.*|-XX:[+-](OmitStack|EnableDynamic).*";
  private static final Pattern LINTER = Pattern.compile("errorprone|error-prone|nullaway|checkerframework");

  private final MavenSession session;
  private final MavenProject project;
  private final List<MojoExecution> steps;
  private final Libraries libraries;

  Description(MavenSession session, List<MojoExecution> steps, Libraries libraries) {
    this.session = session;
    this.project = session.getCurrentProject();
    this.steps = steps;
    this.libraries = libraries;
  }

  Map<String, Object> module(boolean generates) throws Exception {
    Settings main = settings("compiler", "compile"), test = settings("compiler", "testCompile");
    return Json.object(
        "folder", path(""),
        "target", path(project.getBuild().getDirectory()),
        "generates", generates,
        "main", sources(main, false),
        "test", sources(test, true),
        "adapters", libraries.adapters(),
        "options", testOptions(settings("surefire", "test")));
  }

  /** Those of the first step that is neither skipped nor for another release of Java. */
  private Settings settings(String plugin, String goal) {
    for (MojoExecution step : steps) {
      if (!step.getArtifactId().equals("maven-" + plugin + "-plugin") || !step.getGoal().equals(goal)) continue;
      Settings settings = new Settings(session, step);
      boolean isOfModule = settings.list("includes").stream().anyMatch(name -> name.endsWith("module-info.java"));
      if (!isOfModule && !settings.text("multiReleaseOutput", "skipMain", "skip").equals("true")) return settings;
    }
    return new Settings(session, null);
  }

  private Map<String, Object> sources(Settings settings, boolean isTest) throws Exception {
    List<String> roots = isTest ? project.getTestCompileSourceRoots() : project.getCompileSourceRoots();
    List<String> classPath = isTest ? libraries.ofTests() : libraries.ofMain();
    List<Object> resources = new ArrayList<>();
    for (Resource resource : isTest ? project.getTestResources() : project.getResources()) {
      resources.add(Json.object(
          "folder", path(resource.getDirectory()),
          "target", resource.getTargetPath() == null ? "" : resource.getTargetPath(),
          "includes", resource.getIncludes(),
          "excludes", resource.getExcludes()));
    }
    String encoding = settings.text("encoding");
    return Json.object(
        "roots", roots.stream().map(this::path).collect(Collectors.toList()),
        "includes", settings.list(isTest ? "testIncludes" : "includes"),
        "excludes", settings.list(isTest ? "testExcludes" : "excludes"),
        "encoding", encoding.isEmpty() ? "UTF-8" : encoding,
        "resources", resources,
        "output", path(isTest ? project.getBuild().getTestOutputDirectory() : project.getBuild().getOutputDirectory()),
        "libraries", classPath,
        "processors", processors(settings, classPath),
        "options", compilerOptions(settings));
  }

  private List<String> processors(Settings settings, List<String> classPath) throws Exception {
    List<String> paths = new ArrayList<>();
    Xpp3Dom[] named = settings.children("annotationProcessorPaths");
    if (settings.text("proc").equals("none")) return paths;
    if (named.length == 0) return Libraries.hasProcessor(classPath) ? classPath : paths;
    for (Xpp3Dom entry : named) {
      String group = settings.valueOf(entry.getChild("groupId")), name = settings.valueOf(entry.getChild("artifactId"));
      if (!LINTER.matcher(group).find()) paths.addAll(libraries.ofProcessor(group, name, settings.valueOf(entry.getChild("version"))));
    }
    return paths;
  }

  private static List<String> compilerOptions(Settings settings) {
    List<String> given = settings.list("compilerArgs");
    given.add(settings.text("testCompilerArgument", "compilerArgument"));
    if (settings.text("parameters").equals("true")) given.add("-parameters");
    if (settings.text("enablePreview").equals("true")) given.add("--enable-preview");
    List<String> options = kept(given, FOR_COMPILER);
    String release = JDK > 8 ? settings.text("testRelease", "release") : "";
    String level = release.isEmpty() ? settings.text("testSource", "source", "release") : release;
    if (!level.matches("[\\d.]+")) return options;
    // Each JDK has dropped the oldest levels.
    level = String.valueOf(Math.max(release(level), JDK >= 20 ? 8 : JDK >= 12 ? 7 : JDK >= 9 ? 6 : 5));
    options.addAll(release.isEmpty() ? Arrays.asList("-source", level, "-target", level) : Arrays.asList("--release", level));
    return options;
  }

  private List<String> testOptions(Settings settings) throws Exception {
    StringBuffer line = new StringBuffer();
    Matcher late = Pattern.compile("[@$]\\{([^}]*)}").matcher(settings.text("argLine"));
    while (late.find()) late.appendReplacement(line, Matcher.quoteReplacement(project.getProperties().getProperty(late.group(1), "")));
    List<String> given = new ArrayList<>(Arrays.asList(CommandLineUtils.translateCommandline(late.appendTail(line).toString())));
    for (Xpp3Dom property : settings.children("systemPropertyVariables")) given.add("-D" + property.getName() + "=" + settings.valueOf(property));
    List<String> options = kept(given, FOR_TESTS);
    options.add(0, "-Dbasedir=" + path(""));
    if (!settings.text("enableAssertions").equals("false")) options.add("-ea");
    return options;
  }

  /** Those that match, each as one word. */
  private static List<String> kept(List<String> given, String regex) {
    String[] options = String.join("\0", given).replaceAll("(--add-\\w+)[\0 ]", "$1=").split("\0");
    return Arrays.stream(options).filter(one -> one.matches(regex) && !isOfTheJdk(one)).collect(Collectors.toList());
  }

  static boolean isOfTheJdk(String text) {
    Path home = Paths.get(System.getProperty("java.home"));
    return text.contains((home.endsWith("jre") ? home.getParent() : home).toString());
  }

  private String path(String path) {
    return project.getBasedir().toPath().resolve(path).normalize().toString();
  }

  /** 8, of `1.8`. */
  private static int release(String version) {
    return Integer.parseInt(version.replaceFirst("^1\\.", "").replaceFirst("\\..*", ""));
  }
}
