package foresight;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.UniqueId;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.LauncherDiscoveryRequest;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** The JUnit Platform, of JUnit 5 and later. A key is a test's unique id. */
final class Platform implements Adapter {
  /** How many more cases of a method are asked for after one has hung or ended the process. */
  private static final int MAX_CASES = 2000;

  private final Launcher launcher = LauncherFactory.create();

  @Override
  public Map<String, String> list(Class<?> type) {
    TestPlan plan = launcher.discover(request(Collections.singletonList(DiscoverySelectors.selectClass(type))));
    Map<String, String> ids = new LinkedHashMap<>();
    for (TestIdentifier engine : plan.getRoots()) {
      for (TestIdentifier child : plan.getChildren(engine)) {
        for (TestIdentifier test : leaves(plan, child)) ids.put(test.getUniqueId(), id(test));
      }
    }
    return ids;
  }

  @Override
  public void run(Class<?> type, Channel channel) {
    List<DiscoverySelector> selectors = new ArrayList<>();
    if (channel.finished.isEmpty()) selectors.add(DiscoverySelectors.selectClass(type));
    else for (String key : unfinished(type, channel)) selectors.add(DiscoverySelectors.selectUniqueId(key));
    if (!selectors.isEmpty()) launcher.execute(request(selectors), new Listener(channel));
  }

  /** A method's cases are only known as it runs, so the rest of the last one that began are asked for by number. */
  private List<String> unfinished(Class<?> type, Channel channel) {
    List<String> keys = new ArrayList<>(), cases = new ArrayList<>();
    for (String key : list(type).keySet()) {
      if (channel.leftOut.contains(key)) continue;
      Pattern ofCase = Pattern.compile("(" + Pattern.quote(key) + "/\\[[\\w-]+:#)(\\d+)\\].*");
      String start = null;
      int last = 0;
      for (String done : channel.finished) {
        Matcher found = ofCase.matcher(done);
        if (!found.matches()) continue;
        start = found.group(1);
        last = Math.max(last, Integer.parseInt(found.group(2)));
      }
      if (start != null || channel.finished.contains(key)) cases.clear();
      else keys.add(key);
      for (int next = last + 1; start != null && next <= last + MAX_CASES; next++) cases.add(start + next + "]");
    }
    cases.addAll(keys);
    return cases;
  }

  private static LauncherDiscoveryRequest request(List<? extends DiscoverySelector> selectors) {
    return LauncherDiscoveryRequestBuilder.request().selectors(selectors)
        .filters(EngineFilter.excludeEngines("junit-vintage"))
        .configurationParameter("junit.jupiter.execution.parallel.enabled", "false").build();
  }

  private static List<TestIdentifier> leaves(TestPlan plan, TestIdentifier node) {
    List<TestIdentifier> leaves = new ArrayList<>();
    for (TestIdentifier child : plan.getChildren(node)) leaves.addAll(leaves(plan, child));
    return leaves.isEmpty() ? Collections.singletonList(node) : leaves;
  }

  /** `package.Class$Nested::method[2]`. Display names are left out: they can hold anything, and repeat. */
  private static String id(TestIdentifier test) {
    StringBuilder type = new StringBuilder(), name = new StringBuilder();
    for (UniqueId.Segment part : UniqueId.parse(test.getUniqueId()).getSegments()) {
      String value = part.getValue();
      if (part.getType().equals("engine")) continue;
      if (value.startsWith("#")) name.append('[').append(value.substring(1)).append(']');
      else if (type.length() == 0) type.append(value);
      else if (part.getType().startsWith("nested-class")) type.append('$').append(value);
      else name.append(value.replaceFirst("\\(.*", ""));
    }
    return type + "::" + (name.length() == 0 ? "(class)" : name);
  }

  private static final class Listener implements TestExecutionListener {
    private final Channel channel;
    private final Map<TestIdentifier, String> keys = new HashMap<>();
    private TestPlan plan;

    Listener(Channel channel) {
      this.channel = channel;
    }

    @Override
    public void testPlanExecutionStarted(TestPlan plan) {
      this.plan = plan;
    }

    @Override
    public void executionStarted(TestIdentifier node) {
      if (node.isTest()) keys.put(node, channel.start(node.getUniqueId(), id(node)));
    }

    @Override
    public void executionSkipped(TestIdentifier node, String reason) {
      for (TestIdentifier test : leaves(plan, node)) {
        if (!keys.containsKey(test)) channel.settle(test.getUniqueId(), id(test), "skipped", "");
      }
    }

    @Override
    public void executionFinished(TestIdentifier node, TestExecutionResult result) {
      boolean failed = result.getStatus() == TestExecutionResult.Status.FAILED;
      boolean aborted = result.getStatus() == TestExecutionResult.Status.ABORTED;
      String message = failed ? result.getThrowable().map(Channel::describe).orElse("") : "";
      if (node.isTest()) channel.finish(keys.get(node), failed ? "failed" : aborted ? "skipped" : "passed", message);
      else if (aborted) executionSkipped(node, "");
      else if (failed) for (TestIdentifier test : leaves(plan, node)) channel.settle(test.getUniqueId(), id(test), "error", message);
    }
  }
}
