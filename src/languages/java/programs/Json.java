package foresight;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** Writes JSON. No library for it can be added to a project's class path. */
final class Json {
  /** From names and values in turn. */
  static Map<String, Object> object(Object... pairs) {
    Map<String, Object> object = new LinkedHashMap<>();
    for (int at = 0; at < pairs.length; at += 2) object.put((String) pairs[at], pairs[at + 1]);
    return object;
  }

  static String of(Object value) {
    if (value instanceof Boolean) return value.toString();
    if (value instanceof Collection) {
      return ((Collection<?>) value).stream().map(Json::of).collect(Collectors.joining(",", "[", "]"));
    }
    if (value instanceof Map) {
      return ((Map<?, ?>) value).entrySet().stream()
          .map(entry -> of(entry.getKey()) + ":" + of(entry.getValue()))
          .collect(Collectors.joining(",", "{", "}"));
    }
    StringBuilder text = new StringBuilder("\"");
    for (char c : value.toString().toCharArray()) {
      if (c < ' ' || c == '"' || c == '\\') text.append(String.format("\\u%04x", (int) c));
      else text.append(c);
    }
    return text.append('"').toString();
  }
}
