package standin;

import android.hardware.Sensor;
import android.hardware.SensorEvent;
import android.hardware.SensorEventListener;
import android.hardware.SensorManager;
import android.os.Handler;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;

/** The inertial sensors. As in Android, each reuses one event, on the listener's handler. */
public final class Sensors extends SensorManager {
    private static final int LEAST_PERIOD_US = 5000; // without HIGH_SAMPLING_RATE_SENSORS

    public volatile long callbackNs; // time inside the app's callback
    public volatile int periodUs, registrations;
    public volatile String callbackThread = "";
    private final Set<Integer> absent = ConcurrentHashMap.newKeySet();
    private final Set<Integer> broken = ConcurrentHashMap.newKeySet();
    private final List<Registration> registered = new CopyOnWriteArrayList<>();
    private final FakePhone phone;

    Sensors(FakePhone phone) { this.phone = phone; }

    public void remove(int type) { absent.add(type); }
    public void breakDown(int type) { broken.add(type); }
    public int listenerCount() { return registered.size(); }

    @Override
    public Sensor getDefaultSensor(int type) {
        return absent.contains(type) ? null : new Sensor() {
            @Override public int getType() { return type; }
        };
    }

    @Override
    public boolean registerListener(
            SensorEventListener listener, Sensor sensor, int periodUs, Handler handler) {
        if (periodUs < LEAST_PERIOD_US) {
            throw new SecurityException("this rate needs HIGH_SAMPLING_RATE_SENSORS");
        }
        if (sensor == null || broken.contains(sensor.getType())) {
            return false;
        }
        this.periodUs = periodUs;
        registrations++;
        return registered.add(new Registration(listener, sensor.getType(), handler));
    }

    @Override
    public void unregisterListener(SensorEventListener listener) {
        registered.removeIf(registration -> registration.listener == listener);
    }

    /** Delivers a sample at that time of the boot clock, whatever its stamp says. */
    public void addToScript(long timeMs, int type, long stampNs, float[] values) {
        phone.timeline.at(timeMs, () -> deliver(type, stampNs, values));
    }

    /** Returns once the listener has had the sample, so that virtual time waits for it. */
    public void deliver(int type, long stampNs, float[] values) {
        for (Registration registration : registered) {
            FutureTask<?> call = new FutureTask<>(() -> registration.call(stampNs, values), null);
            if (registration.type == type && registration.handler.post(call)) {
                try {
                    call.get();
                } catch (Exception error) {
                    throw new IllegalStateException(error);
                }
            }
        }
    }

    private final class Registration {
        final SensorEventListener listener;
        final int type;
        final Handler handler;
        final SensorEvent event;

        Registration(SensorEventListener listener, int type, Handler handler) {
            this.listener = listener;
            this.type = type;
            this.handler = handler;
            // A rotation vector has w, and then its accuracy if it uses the compass.
            int size = type < Sensor.TYPE_ROTATION_VECTOR ? 3
                    : type == Sensor.TYPE_GAME_ROTATION_VECTOR ? 4 : 5;
            event = new SensorEvent(size) {};
        }

        void call(long stampNs, float[] values) {
            event.timestamp = stampNs;
            System.arraycopy(values, 0, event.values, 0, values.length);
            callbackThread = Thread.currentThread().getName();
            long startNs = System.nanoTime();
            listener.onSensorChanged(event);
            callbackNs += System.nanoTime() - startNs;
        }
    }
}
