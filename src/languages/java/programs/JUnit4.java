package foresight;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.RunWith;
import org.junit.runner.Runner;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.manipulation.NoTestsRemainException;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** JUnit 4, which also runs the tests of JUnit 3. */
final class JUnit4 implements Adapter {
  @Override
  public Map<String, String> list(Class<?> type) {
    Map<String, String> ids = new LinkedHashMap<>();
    if (!hasTests(type)) return ids;
    for (Description test : leaves(Request.aClass(type).getRunner().getDescription())) ids.put(key(type, test), id(test));
    return ids;
  }

  @Override
  public void run(Class<?> type, Channel channel) {
    if (!hasTests(type)) return;
    Runner runner = Request.aClass(type).getRunner();
    Filter unfinished = new Filter() {
      @Override
      public boolean shouldRun(Description node) {
        return leaves(node).stream().anyMatch(test -> !channel.finished.contains(key(type, test)));
      }

      @Override
      public String describe() {
        return "unfinished tests";
      }
    };
    if (!unfinished.shouldRun(runner.getDescription())) return;
    try {
      if (!channel.finished.isEmpty()) unfinished.apply(runner);
    } catch (NoTestsRemainException none) {
      return;
    }
    JUnitCore core = new JUnitCore();
    core.addListener(new Listener(type, channel));
    core.run(runner);
  }

  private static boolean hasTests(Class<?> type) {
    if (type.isAnnotationPresent(RunWith.class) || junit.framework.TestCase.class.isAssignableFrom(type)) return true;
    for (Method method : type.getMethods()) {
      if (method.isAnnotationPresent(org.junit.Test.class)) return true;
      if (method.getName().equals("suite") && junit.framework.Test.class.isAssignableFrom(method.getReturnType())) return true;
    }
    return false;
  }

  private static List<Description> leaves(Description node) {
    List<Description> leaves = new ArrayList<>();
    if (node.isTest()) leaves.add(node);
    for (Description child : node.getChildren()) leaves.addAll(leaves(child));
    return leaves;
  }

  /** From `method[parameters](class)`. A class that is ignored whole has only its name. */
  private static String id(Description test) {
    String name = Channel.steady(test.getDisplayName());
    int open = name.lastIndexOf('(');
    if (open < 0 || !name.endsWith(")")) return name + "::(class)";
    return name.substring(open + 1, name.length() - 1) + "::" + name.substring(0, open);
  }

  private static String key(Class<?> type, Description test) {
    return type.getName() + " " + id(test);
  }

  private static final class Listener extends RunListener {
    private final Class<?> type;
    private final Channel channel;
    /** The key, outcome and message of each test that is running. */
    private final Map<Description, String[]> running = new HashMap<>();
    private final Set<Description> reported = new HashSet<>();

    Listener(Class<?> type, Channel channel) {
      this.type = type;
      this.channel = channel;
    }

    @Override
    public void testStarted(Description test) {
      running.put(test, new String[] {channel.start(key(type, test), id(test)), "passed", ""});
      reported.add(test);
    }

    @Override
    public void testFailure(Failure failure) {
      String message = Channel.describe(failure.getException());
      if (!note(failure.getDescription(), "failed", message)) {
        for (Description test : leaves(failure.getDescription())) channel.settle(key(type, test), id(test), "error", message);
      }
    }

    // Overrides nothing before JUnit 4.5.
    public void testAssumptionFailure(Failure failure) {
      testIgnored(failure.getDescription());
    }

    @Override
    public void testIgnored(Description node) {
      if (note(node, "skipped", "")) return;
      for (Description test : leaves(node)) {
        if (!reported.contains(test)) channel.settle(key(type, test), id(test), "skipped", "");
      }
    }

    @Override
    public void testFinished(Description test) {
      String[] result = running.remove(test);
      if (result != null) channel.finish(result[0], result[1], result[2]);
    }

    /** False if it is no running test. The first failure stands. */
    private boolean note(Description test, String outcome, String message) {
      String[] result = running.get(test);
      if (result != null && !result[1].equals("failed")) running.put(test, new String[] {result[0], outcome, message});
      return result != null;
    }
  }
}
