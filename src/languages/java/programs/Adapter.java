package foresight;

import java.util.Map;

/** Runs one framework's tests. An adapter is compiled in each state, against the project's release of that. */
interface Adapter {
  /** The id of each test of the class that is known before any runs, by its key. */
  Map<String, String> list(Class<?> type);

  /** Runs those that the channel does not have as finished. */
  void run(Class<?> type, Channel channel);
}
