package android.hardware;

public class SensorEvent {
    public long timestamp;
    public final float[] values;
    protected SensorEvent(int size) { values = new float[size]; }
}
