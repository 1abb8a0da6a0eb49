package foresight;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The files of a folder that Maven's patterns choose. */
final class FileSet {
  static List<Path> of(Path folder, List<String> includes, List<String> excludes) {
    if (!Files.isDirectory(folder)) return Collections.emptyList();
    Pattern included = includes.isEmpty() ? Pattern.compile(".*") : anyOf(includes), excluded = anyOf(excludes);
    try (Stream<Path> paths = Files.walk(folder, FileVisitOption.FOLLOW_LINKS)) {
      return paths.filter(Files::isRegularFile).filter(path -> {
        String name = folder.relativize(path).toString();
        return included.matcher(name).matches() && !excluded.matcher(name).matches();
      }).sorted().collect(Collectors.toList());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static Pattern anyOf(List<String> patterns) {
    return Pattern.compile(patterns.stream().map(FileSet::regex).collect(Collectors.joining("|")));
  }

  private static String regex(String pattern) {
    String whole = pattern.endsWith("/") ? pattern + "**" : pattern;
    return whole.replaceAll("[^\\w/*?]", "\\\\$0").replace("?", "[^/]")
        .replace("**/", "(.{0,}/)?").replace("**", ".{0,}").replace("*", "[^/]*");
  }
}
