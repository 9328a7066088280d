package org.wifiloc;

import android.content.Context;
import android.hardware.Sensor;
import android.hardware.SensorEvent;
import android.hardware.SensorEventListener;
import android.hardware.SensorManager;
import android.hardware.display.DisplayManager;
import android.os.Handler;
import android.os.HandlerThread;
import android.os.SystemClock;
import android.view.Display;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Buffers the inertial sensors' samples, for Python to drain in bulk. They have a buffer of their
 * own, so that they cannot push ranges out. sensors.py unpacks the same layout.
 */
public final class SensorShim {
    // 50 Hz. Android takes it as a hint, and asks for a permission only above 200 Hz.
    private static final int PERIOD_US = 20_000;
    private static final int SAMPLE_BYTES = 25, MAX_WAITING_SAMPLES = 4096;
    private static final long MAX_LAG_NS = 500_000_000;

    private final SensorManager manager;
    private final Display display;
    private final HandlerThread thread = new HandlerThread("wifiloc-sensors");
    private final List<Listener> listeners = new ArrayList<>();
    private final ByteBuffer ring = ByteBuffer.allocate(SAMPLE_BYTES * MAX_WAITING_SAMPLES);
    private int waitingBytes; // the undrained bytes, which end at the ring's position

    public SensorShim(Context anyContext) {
        Context context = anyContext.getApplicationContext();
        manager = (SensorManager) context.getSystemService(Context.SENSOR_SERVICE);
        // A service has no display of its own to ask for.
        display = ((DisplayManager) context.getSystemService(Context.DISPLAY_SERVICE))
                .getDisplay(Display.DEFAULT_DISPLAY);
    }

    /** Returns the clockwise quarter turns from the sensors' y axis to the top of the picture. */
    public int screenQuarterTurns() {
        return display.getRotation();
    }

    /** Starts listening to the sensors that the phone has. Call it once. */
    public void open() {
        thread.start();
        Handler handler = new Handler(thread.getLooper());
        listenToFirst(handler, Sensor.TYPE_ACCELEROMETER);
        listenToFirst(handler, Sensor.TYPE_GYROSCOPE);
        // The game vector needs no compass, and the geomagnetic vector needs no gyroscope.
        listenToFirst(handler, Sensor.TYPE_ROTATION_VECTOR, Sensor.TYPE_GAME_ROTATION_VECTOR,
                Sensor.TYPE_GEOMAGNETIC_ROTATION_VECTOR);
    }

    public void close() throws InterruptedException {
        for (Listener listener : listeners) {
            manager.unregisterListener(listener);
        }
        thread.quit();
        thread.join();
    }

    /** Returns the samples since the last call, in arrival order. An overflow loses the oldest. */
    public synchronized byte[] drain() {
        byte[] samples = new byte[waitingBytes];
        int newer = Math.min(waitingBytes, ring.position()), older = waitingBytes - newer;
        System.arraycopy(ring.array(), ring.capacity() - older, samples, 0, older);
        System.arraycopy(ring.array(), ring.position() - newer, samples, older, newer);
        waitingBytes = 0;
        return samples;
    }

    private void listenToFirst(Handler handler, int... types) {
        for (int type : types) {
            Sensor sensor = manager.getDefaultSensor(type);
            Listener listener = new Listener(type);
            if (sensor != null && manager.registerListener(listener, sensor, PERIOD_US, handler)) {
                listeners.add(listener);
                return;
            }
        }
    }

    /** Copies the values, because Android writes the next sample into the same event. */
    private synchronized void put(int type, long timeNs, float[] values) {
        if (!ring.hasRemaining()) {
            ring.clear();
        }
        ring.put((byte) type).putLong(timeNs).putFloat(values[0]).putFloat(values[1])
                .putFloat(values[2]).putFloat(values.length > 3 ? values[3] : Float.NaN);
        waitingBytes = Math.min(waitingBytes + SAMPLE_BYTES, ring.capacity());
    }

    /**
     * Samples should be stamped on the boot clock, as scans are, but some drivers use another.
     * That clock's offset is estimated as the smallest lag seen, so late deliveries do not bias it.
     */
    private final class Listener implements SensorEventListener {
        private final int type;
        private boolean onBootClock;
        private long offsetNs = Long.MAX_VALUE;

        Listener(int type) {
            this.type = type;
        }

        @Override
        public void onSensorChanged(SensorEvent event) {
            long lagNs = SystemClock.elapsedRealtimeNanos() - event.timestamp;
            onBootClock |= Math.abs(lagNs) < MAX_LAG_NS;
            offsetNs = onBootClock ? 0 : Math.min(offsetNs, lagNs);
            // A sample from the future would make all that follow it look old.
            if (lagNs - offsetNs > -MAX_LAG_NS) {
                put(type, event.timestamp + offsetNs, event.values);
            }
        }

        @Override
        public void onAccuracyChanged(Sensor sensor, int accuracy) {}
    }
}
