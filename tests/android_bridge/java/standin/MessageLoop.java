package standin;

import android.os.Looper;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** The queue of a HandlerThread. */
public final class MessageLoop extends Looper {
    private static final Runnable END = () -> {};

    private final BlockingQueue<Runnable> waiting = new LinkedBlockingQueue<>();
    private boolean ended;

    public synchronized boolean post(Runnable work) { return !ended && waiting.add(work); }

    @Override
    public synchronized void quit() {
        ended = true;
        waiting.add(END);
    }

    public void run() {
        try {
            for (Runnable work = waiting.take(); work != END; work = waiting.take()) {
                work.run();
            }
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }
}
