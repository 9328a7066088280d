package android.content;

import android.content.pm.PackageManager;
import java.io.File;

public abstract class Context {
    public static final String APP_OPS_SERVICE = "appops";
    public static final String DISPLAY_SERVICE = "display";
    public static final String LOCATION_SERVICE = "location";
    public static final String POWER_SERVICE = "power";
    public static final String SENSOR_SERVICE = "sensor";
    public static final String WIFI_SERVICE = "wifi";
    public static final String WIFI_RTT_RANGING_SERVICE = "wifirtt";
    public abstract int checkSelfPermission(String permission);
    public abstract Context getApplicationContext();
    public abstract ContentResolver getContentResolver();
    public abstract File getFilesDir();
    public abstract PackageManager getPackageManager();
    public abstract String getPackageName();
    public abstract Object getSystemService(String name);
    public abstract Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter);
    public abstract void unregisterReceiver(BroadcastReceiver receiver);
}
