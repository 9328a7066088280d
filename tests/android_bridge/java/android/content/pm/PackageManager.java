package android.content.pm;

public abstract class PackageManager {
    public static final String FEATURE_WIFI_RTT = "android.hardware.wifi.rtt";
    public static final int PERMISSION_GRANTED = 0;
    public static final int PERMISSION_DENIED = -1;
    public abstract boolean hasSystemFeature(String name);
}
