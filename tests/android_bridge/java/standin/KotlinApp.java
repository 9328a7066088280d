package standin;

import java.io.File;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import org.wifiloc.Fix;
import org.wifiloc.Locator;

/** An app that uses the Locator. The test runs its main thread, and starts its service. */
public final class KotlinApp {
    public static volatile KotlinApp current;
    public volatile boolean stopped, leavesWhileUnpacking;
    private volatile boolean prepared;
    private volatile String wantedSocket;
    private final FakePhone phone;
    private final Queue<Runnable> mainThread = new ConcurrentLinkedQueue<>();
    private Fix shown;

    public KotlinApp(FakePhone phone) {
        this.phone = phone;
        current = this;
    }

    public Locator locate(String bundle) {
        Executor executor = mainThread::add;
        return Locator.start(phone, new File(bundle), executor, fix -> shown = fix);
    }

    public void prepare() {
        prepared = true;
        phone.onScreen &= !leavesWhileUnpacking;
    }

    public void launch(String socket) {
        if (!prepared) {
            throw new IllegalStateException("Python is not unpacked");
        }
        phone.startLocationService();
        wantedSocket = socket;
    }

    public String takeLaunch() {
        String socket = wantedSocket;
        wantedSocket = null;
        return socket;
    }

    public int backlog() { return mainThread.size(); }

    public Fix look() {
        for (Runnable task; (task = mainThread.poll()) != null; ) {
            task.run();
        }
        return shown;
    }
}
