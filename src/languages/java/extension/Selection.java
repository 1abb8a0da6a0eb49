package foresight;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import javax.inject.Inject;
import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.MavenExecutionException;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.model.Plugin;
import org.apache.maven.plugin.BuildPluginManager;
import org.apache.maven.project.MavenProject;

/** Leaves Maven only the modules that are asked for with what they need, and the plugins that can bear on tests. */
@Named
@Singleton
public final class Selection extends AbstractMavenLifecycleParticipant {
  /** These check, report or publish, and many need git, the network or one JDK. */
  private static final Pattern NEEDLESS = Pattern.compile(
      "\\b(enforcer|checkstyle|pmd|spotbugs|findbugs|forbiddenapis|modernizer|animal-sniffer|japicmp|revapi|rat|license"
          + "|spotless|formatter|fmt|impsort|sortpom|jacoco|cobertura|clover|javadoc|site|gpg|cyclonedx|spdx|flatten|clean"
          + "|buildnumber|git|githook|remote-resources|frontend|toolchains|maven-artifact|jar|install|deploy|failsafe)\\b");

  private final BuildPluginManager plugins;

  @Inject
  public Selection(BuildPluginManager plugins) {
    this.plugins = plugins;
  }

  @Override
  public void afterProjectsRead(MavenSession session) throws MavenExecutionException {
    String wanted = System.getProperty("foresight.modules", "");
    if (!wanted.isEmpty()) select(session, Arrays.asList(wanted.split(":")));
    for (MavenProject project : session.getProjects()) {
      project.getBuild().getPlugins().removeIf(plugin -> !isOfUse(plugin, project, session));
      project.getBuild().flushPluginMap();
    }
  }

  private static void select(MavenSession session, List<String> folders) throws MavenExecutionException {
    Set<MavenProject> needed = new HashSet<>();
    for (MavenProject project : session.getProjects()) {
      Path home = project.getBasedir().toPath().normalize();
      if (folders.stream().noneMatch(folder -> Paths.get(folder).toAbsolutePath().normalize().equals(home))) continue;
      needed.add(project);
      needed.addAll(session.getProjectDependencyGraph().getUpstreamProjects(project, true));
    }
    if (needed.isEmpty()) throw new MavenExecutionException("the tests are in none of its modules", session.getRequest().getPom());
    List<MavenProject> ordered = new ArrayList<>(session.getProjects());
    ordered.retainAll(needed);
    session.setProjects(ordered);
  }

  private boolean isOfUse(Plugin plugin, MavenProject project, MavenSession session) {
    plugin.getExecutions().removeIf(execution -> {
      String phase = execution.getPhase();
      return phase != null && !Lifecycle.PREPARING.contains(phase) && !phase.matches("(test-)?compile|test");
    });
    if (plugin.getExecutions().isEmpty() || NEEDLESS.matcher(plugin.getArtifactId()).find()) return false;
    try {
      plugins.loadPlugin(plugin, project.getRemotePluginRepositories(), session.getRepositorySession());
      return true;
    } catch (Exception failure) {
      Notes.passOver(plugin.getId(), failure);
      return false;
    }
  }
}
