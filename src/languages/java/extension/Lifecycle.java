package foresight;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import javax.inject.Inject;
import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutionException;
import org.apache.maven.model.Resource;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.MojoExecutionRunner;
import org.apache.maven.plugin.MojosExecutionStrategy;
import org.apache.maven.project.MavenProject;
import org.apache.maven.project.ProjectDependenciesResolver;
import org.eclipse.aether.RepositorySystem;
import org.eclipse.sisu.Priority;

/** Runs only the steps that prepare a module's sources and resources, and describes the rest. */
@Named
@Singleton
@Priority(10)
public final class Lifecycle implements MojosExecutionStrategy {
  static final List<String> PREPARING = Arrays.asList(
      "validate", "initialize", "generate-sources", "process-sources", "generate-resources", "process-resources",
      "generate-test-sources", "process-test-sources", "generate-test-resources", "process-test-resources");

  private final ProjectDependenciesResolver resolver;
  private final RepositorySystem system;

  @Inject
  public Lifecycle(ProjectDependenciesResolver resolver, RepositorySystem system) {
    this.resolver = resolver;
    this.system = system;
  }

  @Override
  public void execute(List<MojoExecution> steps, MavenSession session, MojoExecutionRunner runner) {
    MavenProject project = session.getCurrentProject();
    // With these, other modules resolve this one to its folders of classes.
    project.addLifecyclePhase("compile");
    project.addLifecyclePhase("test-compile");
    if (project.getPackaging().equals("pom")) return;
    List<String> outputs = Arrays.asList(project.getBuild().getOutputDirectory(), project.getBuild().getTestOutputDirectory());
    Set<Path> original = filesIn(Collections.singletonList(project.getBasedir().toString()));
    boolean generates = false;
    for (MojoExecution step : steps) {
      if (!PREPARING.contains(step.getLifecyclePhase()) || !step.getForkedExecutions().isEmpty()) continue;
      Set<Path> before = filesIn(outputs);
      try {
        runner.run(step);
      } catch (LifecycleExecutionException failure) {
        Notes.passOver(step.toString(), failure);
      }
      generates |= !step.getExecutionId().startsWith("default-") && !filesIn(outputs).equals(before);
    }
    if (Notes.FOLDER == null) return;

    Set<Path> inputs = filesIn(project.getCompileSourceRoots());
    inputs.addAll(filesIn(project.getTestCompileSourceRoots()));
    for (List<Resource> resources : Arrays.asList(project.getResources(), project.getTestResources())) {
      for (Resource resource : resources) {
        Path folder = project.getBasedir().toPath().resolve(resource.getDirectory()).normalize();
        List<Path> files = FileSet.of(folder, resource.getIncludes(), resource.getExcludes());
        generates |= resource.isFiltering() && !files.isEmpty();
        inputs.addAll(files);
      }
    }
    generates |= !original.containsAll(inputs);
    try {
      Libraries libraries = new Libraries(session, resolver, system);
      Notes.add("modules", Json.of(new Description(session, steps, libraries).module(generates)));
    } catch (Exception failure) {
      Notes.passOver(project.getId(), failure);
      Notes.add("problems", failure.toString());
    }
  }

  private static Set<Path> filesIn(List<String> folders) {
    Set<Path> files = new HashSet<>();
    for (String folder : folders) {
      files.addAll(FileSet.of(Paths.get(folder).normalize(), Collections.emptyList(), Collections.emptyList()));
    }
    return files;
  }
}
