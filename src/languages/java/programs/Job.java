package foresight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What a program is asked to do. Each line is a job, in the form of a URL's query. */
final class Job {
  private final Map<String, List<String>> values = new HashMap<>();

  static List<Job> read(InputStream input) throws IOException {
    List<Job> jobs = new ArrayList<>();
    BufferedReader lines = new BufferedReader(new InputStreamReader(input, UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      Job job = new Job();
      for (String pair : line.split("&")) {
        String[] parts = pair.split("=", 2);
        job.values.computeIfAbsent(parts[0], key -> new ArrayList<>()).add(URLDecoder.decode(parts[1], "UTF-8"));
      }
      jobs.add(job);
    }
    return jobs;
  }

  /** From keys and values in turn. */
  static String line(String... pairs) throws IOException {
    List<String> parts = new ArrayList<>();
    for (int at = 0; at < pairs.length; at += 2) parts.add(pairs[at] + "=" + URLEncoder.encode(pairs[at + 1], "UTF-8"));
    return String.join("&", parts);
  }

  List<String> all(String key) {
    return values.getOrDefault(key, Collections.emptyList());
  }

  boolean has(String key) {
    return values.containsKey(key);
  }

  String one(String key) {
    return values.get(key).get(0);
  }
}
