package foresight;

import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.tools.SimpleJavaFileObject;

/** A source file, whose text can be changed for the compiler alone. */
final class Source extends SimpleJavaFileObject {
  private static final Pattern PACKAGE = Pattern.compile("(?m)^\\s*package\\s+([\\w.]+)\\s*;");

  final Path path;
  final String stem;
  String text;

  Source(Path path, Charset encoding) throws IOException {
    super(path.toUri(), Kind.SOURCE);
    this.path = path;
    this.stem = path.getFileName().toString().replaceFirst("\\.java$", "");
    this.text = new String(Files.readAllBytes(path), encoding);
  }

  String className() {
    Matcher found = PACKAGE.matcher(text);
    return found.find() ? found.group(1) + "." + stem : stem;
  }

  boolean has(String regex) {
    return Pattern.compile(regex).matcher(text).find();
  }

  @Override
  public CharSequence getCharContent(boolean ignoreEncodingErrors) {
    return text;
  }
}
