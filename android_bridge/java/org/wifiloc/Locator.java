package org.wifiloc;

import android.Manifest;
import android.content.Context;
import android.content.pm.PackageManager;
import android.net.LocalSocket;
import android.net.LocalSocketAddress;
import android.os.SystemClock;
import java.io.BufferedReader;
import java.io.Closeable;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.json.JSONException;
import org.json.JSONObject;

/** Starts the library's service, starts it again if it dies, and passes on its fixes. */
public final class Locator implements Closeable {
    /** Receives each new fix, on the executor that was given to start(). */
    public interface Listener {
        void onFix(Fix fix);
    }

    // The class is found by name: Python apps compile this file too, and do not have that class.
    private static final String SERVICE = "org.wifiloc.library.ServiceWifiloc";
    private static final int POLL_MS = 100, TIMEOUT_MS = 1000;
    // Android ignores a start while the last service is still ending, so a launch is repeated.
    // The pause doubles, since the service may be crashing.
    private static final long FIRST_PAUSE_MS = 2000, MAX_PAUSE_MS = 60_000;
    // Android ends a service that is not in the foreground after 40 s.
    private static final long STARTUP_MS = 45_000;
    private static volatile Locator newest;

    private final Context context;
    private final String socketPath, bundlePath;
    private final boolean motion;
    private final Executor executor;
    private final Listener listener;
    private final CountDownLatch closed = new CountDownLatch(1), ended = new CountDownLatch(1);
    private final AtomicReference<Fix> undelivered = new AtomicReference<>();
    private boolean hasJob;
    private boolean serviceExists; // as the last exchange found
    private long launchedMs, pauseMs;
    private long startingUntilMs; // 0 once the service has answered
    private String noFixReason = "starting the service", lastJson;

    private Locator(
            Context context, File bundle, boolean motion, Executor executor, Listener listener) {
        this.context = context.getApplicationContext();
        this.motion = motion;
        this.executor = executor;
        this.listener = listener;
        socketPath = new File(context.getFilesDir(), "wifiloc.socket").getAbsolutePath();
        bundlePath = bundle.getAbsolutePath();
    }

    /** Starts with motion on, so that steps move the fix between scans. */
    public static Locator start(Context context, File bundle, Executor executor, Listener listener) {
        return start(context, bundle, true, executor, listener);
    }

    /** Returns at once. The service follows one site, so this closes any earlier Locator. */
    public static synchronized Locator start(
            Context context, File bundle, boolean motion, Executor executor, Listener listener) {
        Locator earlier = newest;
        Locator locator = newest = new Locator(context, bundle, motion, executor, listener);
        if (earlier != null) {
            earlier.close();
        }
        new Thread(() -> locator.run(earlier), "wifiloc-locator").start();
        return locator;
    }

    /** Ends the service, and returns at once. Fixes that wait for the executor are dropped. */
    @Override
    public void close() {
        closed.countDown();
    }

    private void run(Locator earlier) {
        try {
            if (earlier != null) {
                earlier.ended.await();
                startingUntilMs = earlier.startingUntilMs;
            }
            while (!closed.await(POLL_MS, TimeUnit.MILLISECONDS)) {
                deliver(poll());
            }
        } catch (InterruptedException interrupted) {
            close();
        } finally {
            stopService();
            ended.countDown();
        }
    }

    private Fix poll() {
        try {
            JSONObject request = new JSONObject();
            if (!hasJob) {
                request.put("job", "locate").put("arguments",
                        new JSONObject().put("bundle", bundlePath).put("motion", motion));
            }
            JSONObject state = exchange(request);
            startingUntilMs = 0;
            if (SystemClock.elapsedRealtime() - launchedMs >= MAX_PAUSE_MS) {
                pauseMs = 0; // only now, so that a service that keeps crashing is backed off
            }
            String message = state.getString("message");
            // A new service has no job and no message. A failed job leaves its error as the
            // message, and is not sent again.
            hasJob = !state.isNull("job") || !message.isEmpty();
            noFixReason = "the service does not answer";
            if (state.isNull("fix")) {
                return Fix.stopped(hasJob ? message : "the service has restarted");
            }
            return new Fix(state.getJSONObject("fix"));
        } catch (IOException | JSONException unanswered) {
            if (serviceExists) { // a launch would change nothing
                noFixReason = "the service does not answer";
            } else if (SystemClock.elapsedRealtime() - launchedMs >= pauseMs) {
                launch();
            }
            return Fix.stopped(noFixReason);
        }
    }

    private void launch() {
        if (!mayLaunch()) {
            return;
        }
        try {
            Class<?> service = Class.forName(SERVICE);
            service.getMethod("prepare", Context.class).invoke(null, context);
            if (!mayLaunch()) { // unpacking Python can take seconds
                return;
            }
            service.getMethod("start", Context.class, String.class).invoke(null, context, socketPath);
            startingUntilMs = SystemClock.elapsedRealtime() + STARTUP_MS;
            noFixReason = "starting the service";
        } catch (InvocationTargetException refused) {
            noFixReason = "Android refuses to start the service: " + refused.getCause().getMessage();
        } catch (ReflectiveOperationException missing) {
            noFixReason = SERVICE + " is not in this app";
        }
        launchedMs = SystemClock.elapsedRealtime();
        pauseMs = Math.min(Math.max(2 * pauseMs, FIRST_PAUSE_MS), MAX_PAUSE_MS);
    }

    /** From Android 14, a location service crashes if it starts unpermitted or off the screen. */
    private boolean mayLaunch() {
        if (context.checkSelfPermission(Manifest.permission.ACCESS_FINE_LOCATION)
                != PackageManager.PERMISSION_GRANTED) {
            noFixReason = "the app lacks the precise location permission";
            return false;
        }
        if (!Screen.allowsServiceStart()) {
            noFixReason = "the app is not on the screen";
            return false;
        }
        return true;
    }

    /** Stops the service, unless a newer Locator takes it over. */
    private void stopService() {
        while (newest == this) {
            try {
                exchange(new JSONObject().put("job", "stop"));
                return;
            } catch (IOException | JSONException unanswered) {
                if (SystemClock.elapsedRealtime() >= startingUntilMs) {
                    stopByForce();
                    return;
                }
                // Android crashes a service that is stopped before it reaches the foreground.
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(POLL_MS));
            }
        }
    }

    private void stopByForce() {
        try {
            Class.forName(SERVICE).getMethod("stop", Context.class).invoke(null, context);
        } catch (ReflectiveOperationException missing) {
            // Without the class, no service was started.
        }
    }

    private JSONObject exchange(JSONObject request) throws IOException, JSONException {
        serviceExists = false;
        try (LocalSocket socket = new LocalSocket()) {
            // This creates the socket, which must exist before it can be given a timeout.
            OutputStream output = socket.getOutputStream();
            socket.setSoTimeout(TIMEOUT_MS);
            connect(socket);
            output.write((request + "\n").getBytes(StandardCharsets.UTF_8));
            String reply = new BufferedReader(
                    new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8)).readLine();
            if (reply == null) {
                throw new IOException("the service ended without a reply");
            }
            return new JSONObject(reply);
        }
    }

    private void connect(LocalSocket socket) throws IOException {
        long startNs = System.nanoTime();
        try {
            // Android's default is the abstract namespace, which has no file permissions.
            socket.connect(
                    new LocalSocketAddress(socketPath, LocalSocketAddress.Namespace.FILESYSTEM));
            serviceExists = true;
        } catch (IOException failed) {
            // Without a service, connecting fails at once. With a hung one whose backlog is full,
            // it times out. Android throws a plain IOException for both.
            serviceExists = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNs) > TIMEOUT_MS / 2;
            throw failed;
        }
    }

    /** A busy executor gets the newest fix, and no backlog of old ones. */
    private void deliver(Fix fix) {
        if (fix.toString().equals(lastJson)) {
            return;
        }
        lastJson = fix.toString();
        if (undelivered.getAndSet(fix) == null) {
            executor.execute(() -> {
                Fix present = undelivered.getAndSet(null);
                if (closed.getCount() > 0) {
                    listener.onFix(present);
                }
            });
        }
    }
}
