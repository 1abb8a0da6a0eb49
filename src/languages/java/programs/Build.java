package foresight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.ToolProvider;

/** Compiles a state as Maven would. Each job is a folder of resources to copy, or sources to compile. */
public final class Build {
  private static final JavaCompiler COMPILER = ToolProvider.getSystemJavaCompiler();
  private static final int MAX_ROUNDS = 20;

  /** The argument is the folder of these programs. */
  public static void main(String[] args) throws IOException {
    // Such as a lack of memory, which says nothing about the code.
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      System.exit(128);
    });
    for (Job job : Job.read(System.in)) {
      Files.createDirectories(Paths.get(job.one("output")));
      if (job.has("resources")) copy(job);
      else if (job.has("tests")) compileTests(job, args[0]);
      else compileAll(sources(job), options(job, job.all("library")));
    }
    // An annotation processor may have left threads.
    System.exit(0);
  }

  private static void copy(Job job) throws IOException {
    Path from = Paths.get(job.one("resources"));
    for (Path file : FileSet.of(from, job.all("include"), job.all("exclude"))) {
      Path to = Paths.get(job.one("output")).resolve(from.relativize(file));
      Files.createDirectories(to.getParent());
      Files.copy(file, to, StandardCopyOption.REPLACE_EXISTING);
    }
  }

  private static List<Source> sources(Job job) throws IOException {
    Set<Path> paths = new LinkedHashSet<>();
    for (String root : job.all("root")) paths.addAll(FileSet.of(Paths.get(root), job.all("include"), job.all("exclude")));
    List<Source> sources = new ArrayList<>();
    for (Path path : paths) {
      // Everything runs on the class path.
      if (!path.toString().endsWith(".java") || path.endsWith("module-info.java")) continue;
      sources.add(new Source(path, Charset.forName(job.one("encoding"))));
    }
    return sources;
  }

  private static List<String> options(Job job, List<String> libraries) {
    List<String> options = options(job.one("output"), libraries, job.all("processor"));
    options.addAll(job.all("option"));
    return options;
  }

  private static List<String> options(String output, List<String> libraries, List<String> processors) {
    // The compiler takes an empty path for the tree, and looks for plugins on the class path by default.
    String nowhere = "/nonexistent";
    List<String> options = new ArrayList<>(Arrays.asList(
        "-g", "-nowarn", "-Xmaxerrs", "10000", "-d", output, "-sourcepath", nowhere, "-implicit:none",
        "-classpath", libraries.isEmpty() ? nowhere : String.join(File.pathSeparator, libraries),
        "-processorpath", processors.isEmpty() ? nowhere : String.join(File.pathSeparator, processors)));
    if (processors.isEmpty()) options.add("-proc:none");
    return options;
  }

  private static List<Diagnostic<?>> compile(Collection<Source> sources, List<String> options) {
    List<Diagnostic<?>> errors = new ArrayList<>();
    if (sources.isEmpty()) return errors;
    DiagnosticCollector<JavaFileObject> said = new DiagnosticCollector<>();
    boolean compiled = COMPILER.getTask(null, null, said, options, null, sources).call();
    said.getDiagnostics().stream().filter(one -> one.getKind() == Diagnostic.Kind.ERROR).forEach(errors::add);
    if (!compiled && errors.isEmpty()) throw new IllegalStateException("the compiler failed and named no error");
    errors.stream().limit(50).forEach(error -> System.out.println(describe(error)));
    return errors;
  }

  private static void compileAll(Collection<Source> sources, List<String> options) {
    if (!compile(sources, options).isEmpty()) System.exit(1);
  }

  private static String describe(Diagnostic<?> error) {
    Object source = error.getSource();
    String name = source instanceof JavaFileObject ? new File(((JavaFileObject) source).getName()).getName() : "javac";
    return name + ":" + error.getLineNumber() + ": " + error.getMessage(Locale.ROOT).replaceAll("\\s+", " ");
  }

  /** Leaves in the folder `launcher` the adapters for the module's frameworks, and each chosen file's classes. */
  private static void compileTests(Job job, String programs) throws IOException {
    List<Source> all = sources(job);
    Map<String, List<Source>> chosen = new LinkedHashMap<>();
    List<Source> wanted = new ArrayList<>(job.has("whole") ? all : Collections.emptyList());
    for (String file : job.all("file")) {
      Path path = Paths.get(file).toAbsolutePath();
      Source source = all.stream().filter(one -> one.path.equals(path)).findFirst().orElse(null);
      chosen.put(file, source == null ? Collections.emptyList() : TestSources.withHeirs(source, all));
      wanted.addAll(chosen.get(file));
    }
    List<String> libraries = new ArrayList<>(Collections.singleton(programs));
    libraries.addAll(job.all("library"));
    if (!chosen.isEmpty()) compileAdapters(job, programs, libraries);
    Map<Source, String> broken = compileMost(TestSources.neededBy(wanted, all), options(job, libraries), job.has("strict"));
    if (chosen.isEmpty()) return;

    List<String> lines = new ArrayList<>();
    for (String file : chosen.keySet()) {
      if (chosen.get(file).isEmpty()) lines.add(Job.line("file", file, "error", "Maven does not compile it"));
      for (Source source : chosen.get(file)) {
        lines.add(broken.containsKey(source)
            ? Job.line("file", file, "error", broken.get(source))
            : Job.line("file", file, "class", source.className()));
      }
    }
    Files.write(Paths.get(job.one("launcher"), "classes"), lines, UTF_8);
  }

  private static void compileAdapters(Job job, String programs, List<String> libraries) throws IOException {
    List<Source> adapters = new ArrayList<>();
    for (String name : job.all("adapter")) adapters.add(new Source(Paths.get(programs, name + ".java"), UTF_8));
    Files.createDirectories(Paths.get(job.one("launcher")));
    compileAll(adapters, options(job.one("launcher"), libraries, Collections.emptyList()));
  }

  /** Gives the files that had to be set aside, each with its first error. A strict build cuts nothing out of one. */
  private static Map<Source, String> compileMost(Set<Source> sources, List<String> options, boolean strict) throws IOException {
    Map<Source, String> broken = new HashMap<>(), firstErrors = new HashMap<>();
    List<Diagnostic<?>> errors;
    for (int round = 0; !(errors = compile(sources, options)).isEmpty(); round++) {
      Map<Source, List<Diagnostic<?>>> bySource = new LinkedHashMap<>();
      for (Diagnostic<?> error : errors) {
        if (sources.contains(error.getSource())) bySource.computeIfAbsent((Source) error.getSource(), key -> new ArrayList<>()).add(error);
      }
      if (bySource.isEmpty()) System.exit(1);
      for (Source source : bySource.keySet()) {
        firstErrors.putIfAbsent(source, describe(bySource.get(source).get(0)));
        if (strict || round >= MAX_ROUNDS || !new Salvage(COMPILER, source).cut(bySource.get(source))) {
          broken.put(source, firstErrors.get(source));
          sources.remove(source);
        }
      }
    }
    return broken;
  }
}
