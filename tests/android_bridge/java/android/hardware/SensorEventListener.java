package android.hardware;

public interface SensorEventListener {
    void onAccuracyChanged(Sensor sensor, int accuracy);
    void onSensorChanged(SensorEvent event);
}
