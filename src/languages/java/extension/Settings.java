package foresight;

import java.util.ArrayList;
import java.util.List;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.PluginParameterExpressionEvaluator;
import org.codehaus.plexus.component.configurator.expression.ExpressionEvaluationException;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/** A step's parameters as its plugin would get them. Those of no step are all empty. */
final class Settings {
  private final Xpp3Dom parameters;
  private final PluginParameterExpressionEvaluator evaluator;

  Settings(MavenSession session, MojoExecution step) {
    parameters = step == null ? new Xpp3Dom("none") : step.getConfiguration();
    evaluator = step == null ? null : new PluginParameterExpressionEvaluator(session, step);
  }

  /** The first of these that is set. */
  String text(String... names) {
    for (String name : names) {
      String value = valueOf(parameters.getChild(name));
      if (!value.isEmpty()) return value;
    }
    return "";
  }

  Xpp3Dom[] children(String name) {
    Xpp3Dom parameter = parameters.getChild(name);
    return parameter == null ? new Xpp3Dom[0] : parameter.getChildren();
  }

  List<String> list(String name) {
    List<String> values = new ArrayList<>();
    for (Xpp3Dom child : children(name)) values.add(valueOf(child));
    values.removeIf(String::isEmpty);
    return values;
  }

  String valueOf(Xpp3Dom node) {
    if (node == null) return "";
    try {
      Object value = evaluator.evaluate(node.getValue());
      if (value == null) value = evaluator.evaluate(node.getAttribute("default-value"));
      return value == null ? "" : value.toString().trim();
    } catch (ExpressionEvaluationException unreadable) {
      return "";
    }
  }
}
