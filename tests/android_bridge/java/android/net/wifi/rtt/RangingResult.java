package android.net.wifi.rtt;

import android.net.MacAddress;

public abstract class RangingResult {
    public static final int STATUS_SUCCESS = 0;
    public static final int STATUS_FAIL = 1;
    public abstract int getStatus();
    public abstract MacAddress getMacAddress();
    public abstract int getDistanceMm();
    public abstract int getDistanceStdDevMm();
    public abstract int getRssi();
    public abstract long getRangingTimestampMillis();
    public abstract boolean is80211azNtbMeasurement();
    public abstract long getMinTimeBetweenNtbMeasurementsMicros();
}
