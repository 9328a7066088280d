package android.hardware;

import android.os.Handler;

public abstract class SensorManager {
    public abstract Sensor getDefaultSensor(int type);
    public abstract boolean registerListener(
            SensorEventListener listener, Sensor sensor, int periodUs, Handler handler);
    public abstract void unregisterListener(SensorEventListener listener);
}
