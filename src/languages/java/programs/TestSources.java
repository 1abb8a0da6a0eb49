package foresight;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Which of a module's test sources a state needs. */
final class TestSources {
  private static final Pattern TOP_LEVEL = Pattern.compile("(?m)^(?:@?\\w+ )*?@?(?:class|interface|enum|record) (\\w+)");
  private static final Pattern NAME = Pattern.compile("\\b[A-Z]\\w*");

  /** `chosen` and, if it is abstract, the classes that inherit its tests. */
  static List<Source> withHeirs(Source chosen, List<Source> all) {
    List<Source> family = new ArrayList<>();
    family.add(chosen);
    for (int at = 0; at < family.size(); at++) {
      String name = Pattern.quote(family.get(at).stem) + "\\b";
      if (!family.get(at).has("\\b(abstract\\s+(\\w+\\s+)*class|interface)\\s+" + name)) continue;
      for (Source other : all) {
        String heading = "\\b(class|interface)\\s+" + Pattern.quote(other.stem) + "\\b[^{;]*\\b(extends|implements)\\b[^{;]*\\b";
        if (!family.contains(other) && other.has(heading + name)) family.add(other);
      }
    }
    return family;
  }

  /** `wanted`, every helper, and all that these name, be it in a string. Other tests are left out to save time. */
  static Set<Source> neededBy(Collection<Source> wanted, List<Source> all) {
    Map<String, List<Source>> declaring = new HashMap<>();
    Deque<Source> open = new ArrayDeque<>(wanted);
    for (Source source : all) {
      declaring.computeIfAbsent(source.stem, name -> new ArrayList<>()).add(source);
      for (Matcher type = TOP_LEVEL.matcher(source.text); type.find(); ) {
        declaring.computeIfAbsent(type.group(1), name -> new ArrayList<>()).add(source);
      }
      if (!source.stem.matches("Test.*|.*(Test|Tests|TestCase|IT)")) open.add(source);
    }
    Set<Source> needed = new LinkedHashSet<>();
    for (Source source; (source = open.poll()) != null; ) {
      if (!needed.add(source)) continue;
      for (Matcher name = NAME.matcher(source.text); name.find(); ) {
        List<Source> named = declaring.remove(name.group());
        if (named != null) open.addAll(named);
      }
    }
    return needed;
  }
}
