package foresight;

import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.eventspy.AbstractEventSpy;
import org.eclipse.aether.RepositoryEvent;

/** Notes each file that Maven resolves, whether or not it had to download it. */
@Named
@Singleton
public final class Downloads extends AbstractEventSpy {
  @Override
  public void onEvent(Object event) {
    if (!(event instanceof RepositoryEvent)) return;
    RepositoryEvent resolved = (RepositoryEvent) event;
    if (resolved.getType() == RepositoryEvent.EventType.ARTIFACT_RESOLVED && resolved.getFile() != null) {
      Notes.add("resolved", resolved.getFile().toString());
    }
  }
}
