package foresight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Reports the tests of one class after another as events. */
final class Channel {
  private static final int MAX_MESSAGE = 2000;

  /** The keys that had an outcome before this process started, or that are left out. */
  final Set<String> finished;
  final Set<String> leftOut = new HashSet<>();
  private final Set<String> used;
  private final Selected selected;
  private final String token;
  private final OutputStream output = new FileOutputStream(FileDescriptor.out);
  private final List<Object> listed = new ArrayList<>();
  private String file, setUp;

  Channel(Job job) {
    token = job.one("token");
    finished = new HashSet<>(job.all("finished"));
    used = new HashSet<>(finished);
    selected = new Selected(job);
  }

  synchronized void send(Object... pairs) {
    try {
      // A process that a test has started may have left a line open.
      output.write(("\n" + token + Json.of(Json.object(pairs)) + "\n").getBytes(UTF_8));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /**
   * Between a class's tests a stand-in is running, which takes the blame for a hang or an exit there.
   * Gives false if it has done so.
   */
  boolean enter(String file, String className) {
    this.file = file;
    setUp = className + "::(set-up)";
    NotCompiled.reached = null;
    if (finished.contains(setUp)) return false;
    send("event", "found", "key", setUp, "test_id", setUp, "file", file);
    send("event", "started", "key", setUp);
    return true;
  }

  void list(String key, String id) {
    listed.add(Json.object("key", key, "test_id", id, "file", file));
  }

  void leaveOutUnwanted(Adapter adapter, Class<?> type) throws NoSuchAlgorithmException {
    if (selected.isWhole()) return;
    for (Map.Entry<String, String> test : adapter.list(type).entrySet()) {
      if (selected.wants(test.getValue())) continue;
      leftOut.add(test.getKey());
      finished.add(test.getKey());
      send("event", "left_out", "key", test.getKey(), "test_id", test.getValue(), "file", file);
    }
  }

  /** Gives the key to finish it by: a test that runs twice has two, and the worse outcome counts. */
  synchronized String start(String key, String id) {
    while (!used.add(key)) key += "'";
    send("event", "found", "key", key, "test_id", id, "file", file);
    send("event", "started", "key", key);
    return key;
  }

  synchronized void finish(String key, String outcome, String message) {
    String missing = NotCompiled.reached;
    NotCompiled.reached = null;
    if (missing != null) {
      outcome = "error";
      message = missing;
    }
    // Tests may overlap.
    send("event", "started", "key", key);
    message = message.substring(0, Math.min(message.length(), MAX_MESSAGE));
    send("event", "finished", "key", key, "outcome", outcome, "message", message);
    send("event", "started", "key", setUp);
  }

  /** For a test that did not run by itself. */
  void settle(String key, String id, String outcome, String message) {
    finish(start(key, id), outcome, message);
  }

  /** Also drops the stand-ins that were never blamed. */
  void end() {
    send("event", "collected", "tests", listed);
    send("event", "ended");
  }

  /** The error and its causes, less the hashes of objects, which differ from run to run. */
  static String describe(Throwable error) {
    List<Throwable> causes = new ArrayList<>(Collections.singleton(error));
    error.printStackTrace();
    StringBuilder text = new StringBuilder(error.toString());
    while ((error = error.getCause()) != null && !causes.contains(error)) {
      causes.add(error);
      if (error instanceof NotCompiled) return error.getMessage();
      text.append("\nCaused by: ").append(error);
    }
    return causes.get(0) instanceof NotCompiled ? causes.get(0).getMessage() : steady(text.toString());
  }

  static String steady(String text) {
    return text.replaceAll("(?<=[\\w;])@[0-9a-f]{4,8}\\b|(?<=\\$\\$Lambda)[$/][0-9a-fx/]+", "");
  }
}
