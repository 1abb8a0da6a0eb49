package foresight;

import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.Tree;
import com.sun.source.tree.VariableTree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.SourcePositions;
import com.sun.source.util.Trees;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import javax.lang.model.element.Modifier;
import javax.tools.Diagnostic;
import javax.tools.JavaCompiler;

/**
 * Cuts what does not compile out of a test file, so that one test of a new method does not cost the
 * others their outcomes. Whatever used a part that is cut stops compiling too, and is cut next.
 */
final class Salvage {
  private static final String THROW = "{ throw new foresight.NotCompiled(";

  private final Source source;
  private final CompilationUnitTree unit;
  private final SourcePositions positions;

  Salvage(JavaCompiler compiler, Source source) throws IOException {
    JavacTask task = (JavacTask) compiler.getTask(
        null, null, error -> {}, Collections.singleton("-proc:none"), null, Collections.singleton(source));
    this.source = source;
    this.unit = task.parse().iterator().next();
    this.positions = Trees.instance(task).getSourcePositions();
  }

  /** False if an error lies in a part that cannot go without changing what the other tests do. */
  boolean cut(List<Diagnostic<?>> errors) {
    List<Cut> cuts = new ArrayList<>();
    for (Diagnostic<?> error : errors) {
      Tree imported = around(unit.getImports(), error), type = around(unit.getTypeDecls(), error);
      Cut cut = imported != null ? new Cut(imported, "") : type instanceof ClassTree ? within((ClassTree) type, error) : null;
      if (cut == null) return false;
      cuts.add(cut);
    }
    cuts.sort(Comparator.comparing(cut -> cut.start));
    StringBuilder text = new StringBuilder();
    int done = 0;
    for (Cut cut : cuts) {
      if (cut.start < done) continue;
      // Lines keep their numbers.
      String breaks = source.text.substring(cut.start, cut.end).replaceAll("[^\n]", "");
      text.append(source.text, done, cut.start).append(cut.text).append(breaks);
      done = cut.end;
    }
    source.text = text.append(source.text.substring(done)).toString();
    return true;
  }

  private Cut within(ClassTree type, Diagnostic<?> error) {
    Tree member = around(type.getMembers(), error);
    if (member instanceof ClassTree) {
      Cut inner = within((ClassTree) member, error);
      return inner != null ? inner : new Cut(member, "");
    }
    if (member instanceof VariableTree) {
      boolean isPlain = ((VariableTree) member).getModifiers().getAnnotations().isEmpty();
      return isPlain && type.getKind() != Tree.Kind.ENUM ? new Cut(member, "") : null;
    }
    if (!(member instanceof MethodTree)) return null;
    MethodTree method = (MethodTree) member;
    Tree body = around(Collections.singletonList(method.getBody()), error);
    if (body == null) return isOnlyCalled(method) ? new Cut(method, "") : null;
    String why = error.getMessage(Locale.ROOT).replaceAll("[^ -~]|[\"\\\\]", " ").replaceAll(" +", " ");
    Cut cut = new Cut(body, THROW + '"' + why + "\"); }");
    return source.text.startsWith(THROW, cut.start) ? null : cut;
  }

  /** Whether it is a test or a helper, and so neither sets tests up nor overrides anything. */
  private static boolean isOnlyCalled(MethodTree method) {
    if (method.getModifiers().getAnnotations().isEmpty()) {
      Set<Modifier> flags = method.getModifiers().getFlags();
      return flags.contains(Modifier.PRIVATE) || flags.contains(Modifier.STATIC) || method.getName().toString().startsWith("test");
    }
    return method.getModifiers().getAnnotations().stream()
        .anyMatch(mark -> mark.getAnnotationType().toString().matches(".*Test(Factory|Template)?"));
  }

  private Tree around(List<? extends Tree> trees, Diagnostic<?> error) {
    long at = error.getPosition();
    for (Tree tree : trees) {
      if (tree != null && positions.getStartPosition(unit, tree) <= at && at < positions.getEndPosition(unit, tree)) return tree;
    }
    return null;
  }

  private final class Cut {
    final int start, end;
    final String text;

    Cut(Tree tree, String text) {
      this.start = (int) positions.getStartPosition(unit, tree);
      this.end = (int) positions.getEndPosition(unit, tree);
      this.text = text;
    }
  }
}
