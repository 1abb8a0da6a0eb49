package foresight;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;

/** What is learnt from Maven, in files of one line for each entry. A state takes no notes. */
final class Notes {
  static final String FOLDER = System.getProperty("foresight.notes");

  static synchronized void add(String file, String line) {
    if (FOLDER == null) return;
    try {
      Files.write(Paths.get(FOLDER, file), (line.replace('\n', ' ') + "\n").getBytes(UTF_8), CREATE, APPEND);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** Goes on after a failure, unless it is the network's: that must not decide what an environment is. */
  static void passOver(String what, Exception failure) {
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      if (String.valueOf(cause.getMessage()).contains("Could not transfer")) throw new IllegalStateException(cause.getMessage());
    }
    System.out.println("[passed over] " + what + ": " + failure.getMessage());
  }
}
