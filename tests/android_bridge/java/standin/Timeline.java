package standin;

import java.util.ArrayList;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** The boot clock, real or virtual, and the thread on which the system calls back. */
public final class Timeline {
    public static volatile Timeline current;

    private static final ScheduledExecutorService SYSTEM =
            Executors.newSingleThreadScheduledExecutor(work -> {
                Thread thread = new Thread(work, "system");
                thread.setDaemon(true);
                return thread;
            });

    public volatile String crash; // what a callback threw; on Android it would end the app
    private final boolean virtual;
    private final long offsetMs;
    private final TreeMap<Long, List<Runnable>> due = new TreeMap<>();
    private volatile long virtualMs;

    /** Virtual time starts at the offset. Real time is that far ahead of the monotonic clock. */
    public Timeline(long offsetMs, boolean virtual) throws Exception {
        this.virtual = virtual;
        this.offsetMs = virtualMs = offsetMs;
        SYSTEM.submit(() -> {}).get();
        current = this;
    }

    public long nowMs() {
        return virtual ? virtualMs : offsetMs + System.nanoTime() / 1_000_000;
    }

    void at(long timeMs, Runnable event) {
        Runnable watched = () -> {
            try {
                event.run();
            } catch (Throwable error) {
                crash = error.toString();
            }
        };
        if (virtual) {
            due.computeIfAbsent(timeMs, key -> new ArrayList<>()).add(watched);
        } else {
            SYSTEM.schedule(watched, timeMs - nowMs(), TimeUnit.MILLISECONDS);
        }
    }

    /** Moves virtual time to the next events and runs them, or by the limit if that is sooner. */
    public void advance(long limitMs) throws Exception {
        if (due.isEmpty() || due.firstKey() > virtualMs + limitMs) {
            virtualMs += limitMs;
            return;
        }
        virtualMs = Math.max(virtualMs, due.firstKey());
        for (Runnable event : due.pollFirstEntry().getValue()) {
            SYSTEM.submit(event).get();
        }
    }
}
