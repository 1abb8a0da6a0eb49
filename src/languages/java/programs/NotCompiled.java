package foresight;

/** Thrown in place of a method of the tests that does not compile. */
public final class NotCompiled extends Error {
  private static final long serialVersionUID = 1;

  /** The last one's message, so that a test cannot pass by catching it. */
  static volatile String reached;

  public NotCompiled(String why) {
    super("does not compile: " + why);
    reached = getMessage();
  }
}
