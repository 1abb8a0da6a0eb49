package foresight;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.zip.ZipFile;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.project.DefaultDependencyResolutionRequest;
import org.apache.maven.project.MavenProject;
import org.apache.maven.project.ProjectDependenciesResolver;
import org.eclipse.aether.RepositorySystem;
import org.eclipse.aether.artifact.Artifact;
import org.eclipse.aether.artifact.DefaultArtifact;
import org.eclipse.aether.collection.CollectRequest;
import org.eclipse.aether.graph.Dependency;
import org.eclipse.aether.resolution.ArtifactResult;
import org.eclipse.aether.resolution.DependencyRequest;
import org.eclipse.aether.resolution.DependencyResolutionException;

/** The class paths of the current module. */
final class Libraries {
  private static final String PROCESSORS = "META-INF/services/javax.annotation.processing.Processor";
  private static final List<String> JUDGES =
      Arrays.asList("junit", "org.junit", "org.opentest4j", "org.hamcrest", "org.assertj", "com.google.truth");

  private final MavenSession session;
  private final MavenProject project;
  private final RepositorySystem system;
  private final List<Artifact> main = new ArrayList<>(), test = new ArrayList<>();

  Libraries(MavenSession session, ProjectDependenciesResolver resolver, RepositorySystem system) throws Exception {
    this.session = session;
    this.project = session.getCurrentProject();
    this.system = system;
    DefaultDependencyResolutionRequest request = new DefaultDependencyResolutionRequest(project, session.getRepositorySession());
    for (Dependency dependency : resolver.resolve(request).getDependencies()) {
      if (dependency.getArtifact().getExtension().equals("pom")) continue;
      if (dependency.getScope().matches("compile|provided|system")) main.add(dependency.getArtifact());
      test.add(dependency.getArtifact());
    }
    if (version("junit", "junit").startsWith("3.")) {
      test.removeIf(artifact -> artifact.getGroupId().equals("junit"));
      add("junit:junit:4.13.2");
    }
    // Surefire adds these by itself.
    String jupiter = version("org.junit.jupiter", "junit-jupiter-api");
    if (!jupiter.isEmpty()) add("org.junit.jupiter:junit-jupiter-engine:" + jupiter);
    boolean hasEngine = test.stream().anyMatch(one -> one.getArtifactId().matches("junit-jupiter-engine|jqwik-engine"));
    if (hasEngine) add("org.junit.platform:junit-platform-launcher:" + version("org.junit.platform", "junit-platform-engine"));
  }

  List<String> ofMain() {
    return paths(main);
  }

  /** What judges a test comes before the project's classes, so that a patch cannot stand in for it. */
  List<String> ofTests() {
    List<Artifact> all = new ArrayList<>(test);
    all.add(0, new DefaultArtifact("this:module:0").setFile(new File(project.getBuild().getOutputDirectory())));
    all.sort(Comparator.comparing(artifact -> JUDGES.stream().noneMatch(
        group -> artifact.getGroupId().startsWith(group) && !project.getGroupId().startsWith(group))));
    return paths(all);
  }

  /** The names of the adapters that its tests need. */
  List<String> adapters() {
    List<String> adapters = new ArrayList<>();
    if (!version("junit", "junit").isEmpty() || !version("junit", "junit-dep").isEmpty()) adapters.add("JUnit4");
    if (test.stream().anyMatch(one -> one.getArtifactId().matches("junit-jupiter-engine|jqwik-engine"))) adapters.add("Platform");
    return adapters;
  }

  /** An artifact and all that it needs. With no version, it has the one that the project manages. */
  List<String> ofProcessor(String group, String name, String version) throws DependencyResolutionException {
    if (version.isEmpty() && project.getDependencyManagement() != null) {
      for (org.apache.maven.model.Dependency managed : project.getDependencyManagement().getDependencies()) {
        if (managed.getGroupId().equals(group) && managed.getArtifactId().equals(name)) version = managed.getVersion();
      }
    }
    return paths(resolve(group + ":" + name + ":" + version));
  }

  static boolean hasProcessor(List<String> paths) {
    for (String path : paths) {
      if (new File(path, PROCESSORS).exists()) return true;
      try (ZipFile jar = new ZipFile(path)) {
        if (jar.getEntry(PROCESSORS) != null) return true;
      } catch (IOException noJar) {
        continue;
      }
    }
    return false;
  }

  private String version(String group, String name) {
    return test.stream().filter(one -> one.getGroupId().equals(group) && one.getArtifactId().equals(name))
        .map(Artifact::getVersion).findFirst().orElse("");
  }

  private void add(String coordinates) throws DependencyResolutionException {
    for (Artifact artifact : resolve(coordinates)) {
      if (version(artifact.getGroupId(), artifact.getArtifactId()).isEmpty()) test.add(artifact);
    }
  }

  private List<Artifact> resolve(String coordinates) throws DependencyResolutionException {
    CollectRequest collect = new CollectRequest();
    collect.addDependency(new Dependency(new DefaultArtifact(coordinates), "runtime"));
    collect.setRepositories(project.getRemoteProjectRepositories());
    List<Artifact> artifacts = new ArrayList<>();
    DependencyRequest request = new DependencyRequest(collect, null);
    for (ArtifactResult result : system.resolveDependencies(session.getRepositorySession(), request).getArtifactResults()) {
      artifacts.add(result.getArtifact());
    }
    return artifacts;
  }

  private static List<String> paths(List<Artifact> artifacts) {
    List<String> paths = new ArrayList<>();
    for (Artifact artifact : artifacts) paths.add(artifact.getFile().toPath().normalize().toString());
    // Such as `tools.jar`, whose path is this machine's.
    paths.removeIf(Description::isOfTheJdk);
    return paths;
  }
}
