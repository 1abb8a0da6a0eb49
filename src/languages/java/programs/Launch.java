package foresight;

import java.io.FileInputStream;
import java.io.InputStream;
import java.lang.reflect.Modifier;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Runs the test classes that `Build` has listed for a module. */
public final class Launch {
  public static void main(String[] args) throws Exception {
    Job job = Job.read(System.in).get(0);
    Channel channel = new Channel(job);
    System.setOut(System.err);
    channel.send("event", "launched");
    int status = 1;
    try {
      runAll(job, channel);
      channel.end();
      status = 0;
    } catch (Throwable error) {
      error.printStackTrace();
    } finally {
      // Tests may have left threads and shutdown hooks.
      Runtime.getRuntime().halt(status);
    }
  }

  private static void runAll(Job job, Channel channel) throws Exception {
    List<Adapter> adapters = new ArrayList<>();
    for (String name : job.all("adapter")) {
      adapters.add((Adapter) Class.forName("foresight." + name).getDeclaredConstructor().newInstance());
    }
    List<Job> classes;
    try (InputStream input = new FileInputStream(Paths.get(job.one("launcher"), "classes").toFile())) {
      classes = Job.read(input);
    }
    Set<String> seen = new HashSet<>();
    for (Job entry : classes) {
      String file = entry.one("file"), error = null;
      if (entry.has("error")) error = entry.one("error");
      else if (adapters.isEmpty()) error = "its module does not depend on JUnit";
      else if (seen.add(entry.one("class"))) error = runClass(entry.one("class"), file, adapters, job, channel);
      if (error != null) channel.send("event", "uncollected", "path", file, "message", error);
    }
  }

  /** Gives why its tests cannot be had, or null. */
  private static String runClass(String name, String file, List<Adapter> adapters, Job job, Channel channel) {
    if (!channel.enter(file, name)) return "its set-up hung or ended the process";
    try {
      Class<?> type = Class.forName(name, false, Launch.class.getClassLoader());
      if (Modifier.isAbstract(type.getModifiers())) return null;
      for (Adapter adapter : adapters) {
        channel.leaveOutUnwanted(adapter, type);
        if (!job.has("collect_only")) adapter.run(type, channel);
        else for (Map.Entry<String, String> test : adapter.list(type).entrySet()) channel.list(test.getKey(), test.getValue());
      }
      return null;
    } catch (Exception | LinkageError error) {
      return Channel.describe(error);
    }
  }
}
