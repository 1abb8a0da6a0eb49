package foresight;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Decides on each test as its class's turn comes, by the rule of `model/selection.rs`. */
final class Selected {
  private final Set<String> only;
  private final List<String> touched;
  /** Zero unless this is a survey. */
  private final double seconds;
  private final long started = System.nanoTime();

  Selected(Job job) {
    only = new HashSet<>(job.all("only"));
    touched = job.all("touched");
    seconds = job.has("seconds") ? Double.parseDouble(job.one("seconds")) : 0;
  }

  boolean isWhole() {
    return only.isEmpty() && seconds == 0;
  }

  boolean wants(String id) throws NoSuchAlgorithmException {
    if (seconds == 0) return only.isEmpty() || only.contains(id);
    double share = Math.pow(0.5, 4 * ((System.nanoTime() - started) / 1e9 / seconds - 1));
    int hash = ByteBuffer.wrap(MessageDigest.getInstance("SHA-256").digest(id.getBytes(UTF_8))).getInt();
    return Integer.toUnsignedLong(hash) / Math.pow(2, 32) < share || touched.stream().anyMatch(id::contains);
  }
}
