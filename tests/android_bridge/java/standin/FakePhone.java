package standin;

import android.Manifest;
import android.app.Activity;
import android.app.ActivityManager.RunningAppProcessInfo;
import android.app.AppOpsManager;
import android.content.BroadcastReceiver;
import android.content.ContentResolver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.pm.PackageManager;
import android.hardware.display.DisplayManager;
import android.location.LocationManager;
import android.net.Uri;
import android.os.Build;
import android.os.PowerManager;
import android.os.Process;
import android.view.Display;
import android.view.View;
import android.view.Window;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/** A phone's settings and services, as an app's context shows them. */
public final class FakePhone extends Activity {
    public static volatile FakePhone current;
    public final Timeline timeline;
    public final Wifi wifi = new Wifi(this);
    public final Rtt rtt = new Rtt(this);
    public final Sensors sensors = new Sensors(this);
    public final Content content = new Content(this);
    public final AtomicInteger wakeLocks = new AtomicInteger();
    public volatile boolean permitted = true, locationOn = true, dozing, hasRtt = true;
    public volatile boolean declaresWifi = true; // in the manifest
    public volatile boolean inUse = true; // on the screen, or in a location foreground service
    public volatile boolean onScreen = true, refusesServices;
    public volatile String filesDir = "";
    public volatile Intent started;
    public volatile int requestCode, registrations, windowFlags;
    public volatile int rotation; // quarter turns of the device, anticlockwise
    private boolean onUiThread;
    final List<Ap> aps = new CopyOnWriteArrayList<>();
    private final Map<BroadcastReceiver, IntentFilter> receivers = new ConcurrentHashMap<>();
    private final Map<BroadcastReceiver, Boolean> everRegistered =
            Collections.synchronizedMap(new WeakHashMap<>());

    public FakePhone(long offsetMs, boolean virtual) throws Exception {
        timeline = new Timeline(offsetMs, virtual);
        current = this;
    }

    /** Off the screen, the highest that an app can have. */
    public int importance() {
        return onScreen ? RunningAppProcessInfo.IMPORTANCE_FOREGROUND
                : RunningAppProcessInfo.IMPORTANCE_FOREGROUND_SERVICE;
    }

    /** As for an app that is exempt from battery optimization, whose caller is not refused. */
    public void startLocationService() {
        if (refusesServices) {
            throw new IllegalStateException("not allowed");
        }
        if (!onScreen && Build.VERSION.SDK_INT >= 30) {
            timeline.crash = "a location service was started from the background";
        }
    }

    public Ap addAp(String bssid) {
        Ap ap = new Ap(bssid);
        aps.add(ap);
        return ap;
    }

    // Not from Python: pyjnius deletes its reference to an object that it stores in a field.
    public void becomeActivity() { org.kivy.android.PythonActivity.mActivity = this; }
    public void becomeService() { org.kivy.android.PythonService.mService = this; }

    public int receiverCount() { return receivers.size(); }

    /** Each keeps its shim alive, and is kept alive by it. */
    public int uncollectedReceivers() {
        System.gc();
        return new ArrayList<>(everRegistered.keySet()).size();
    }

    public int threadCount() { return Thread.getAllStackTraces().size(); }

    /** What the picker returns for this file. */
    public Intent picked(String path) {
        return new Intent("").setData(new Uri() {
            @Override public String getPath() { return path; }
        });
    }

    /** What calling a method of a later Android does. */
    static void since(int level, String method) {
        if (Build.VERSION.SDK_INT < level) {
            throw new NoSuchMethodError(method);
        }
    }

    void enforceWifiPermissions() {
        if (!declaresWifi) {
            throw new SecurityException("the manifest lacks the Wi-Fi permissions");
        }
    }

    /** The app op of fine location. From Android 10 it is denied to an app that is not in use. */
    boolean mayLocate() { return permitted && locationOn && (inUse || Build.VERSION.SDK_INT < 29); }

    boolean radioUsable() { return locationOn && !dozing && (wifi.enabled || wifi.alwaysAvailable); }

    void broadcast(Intent intent) {
        receivers.forEach((receiver, filter) -> {
            if (filter.hasAction(intent.getAction())) {
                receiver.onReceive(this, intent);
            }
        });
    }

    @Override public Context getApplicationContext() { return this; }
    @Override public File getFilesDir() { return new File(filesDir); }
    @Override public String getPackageName() { return "org.wifiloc.app"; }

    @Override
    public void runOnUiThread(Runnable action) {
        onUiThread = true;
        action.run();
        onUiThread = false;
    }

    @Override
    public Window getWindow() {
        if (!onUiThread) {
            throw new IllegalStateException("only the UI thread may change the window");
        }
        return new Window() {
            @Override
            public View findViewById(int id) {
                return id == ID_ANDROID_CONTENT ? content : null;
            }

            @Override public void addFlags(int flags) { windowFlags |= flags; }
            @Override public void clearFlags(int flags) { windowFlags &= ~flags; }
        };
    }

    @Override
    public void startActivityForResult(Intent intent, int code) {
        started = intent;
        requestCode = code;
    }

    @Override
    public int checkSelfPermission(String permission) {
        boolean granted =
                permission.equals(Manifest.permission.ACCESS_FINE_LOCATION) ? permitted : declaresWifi;
        return granted ? PackageManager.PERMISSION_GRANTED : PackageManager.PERMISSION_DENIED;
    }

    @Override
    public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
        receivers.put(receiver, filter);
        everRegistered.put(receiver, true);
        registrations++;
        return null;
    }

    @Override
    public void unregisterReceiver(BroadcastReceiver receiver) {
        if (receivers.remove(receiver) == null) {
            throw new IllegalArgumentException("the receiver is not registered");
        }
    }

    @Override
    public PackageManager getPackageManager() {
        return new PackageManager() {
            @Override
            public boolean hasSystemFeature(String name) {
                return hasRtt && name.equals(FEATURE_WIFI_RTT);
            }
        };
    }

    @Override
    public ContentResolver getContentResolver() {
        return new ContentResolver() {
            @Override
            public InputStream openInputStream(Uri uri) throws FileNotFoundException {
                return new FileInputStream(uri.getPath());
            }

            @Override
            public OutputStream openOutputStream(Uri uri, String mode) throws FileNotFoundException {
                return new FileOutputStream(uri.getPath(), !mode.contains("t"));
            }
        };
    }

    @Override
    public Object getSystemService(String name) {
        switch (name) {
            case WIFI_SERVICE:
                return wifi;
            case WIFI_RTT_RANGING_SERVICE:
                return hasRtt ? rtt : null;
            case SENSOR_SERVICE:
                return sensors;
            case DISPLAY_SERVICE:
                return new Displays();
            case LOCATION_SERVICE:
                return new LocationManager() {
                    @Override public boolean isLocationEnabled() { return locationOn; }
                };
            case APP_OPS_SERVICE:
                return new AppOps();
            case POWER_SERVICE:
                return new Power();
            default:
                return null;
        }
    }

    private final class Displays extends DisplayManager {
        @Override
        public Display getDisplay(int id) {
            return id != Display.DEFAULT_DISPLAY ? null : new Display() {
                @Override public int getRotation() { return rotation; }
            };
        }
    }

    private final class AppOps extends AppOpsManager {
        @Override
        public int checkOpNoThrow(String op, int uid, String name) {
            boolean ours = uid == Process.myUid() && name.equals(getPackageName());
            return ours && op.equals(OPSTR_FINE_LOCATION) && mayLocate() ? MODE_ALLOWED : MODE_IGNORED;
        }
    }

    private final class Power extends PowerManager {
        @Override public boolean isDeviceIdleMode() { return dozing; }

        @Override
        public WakeLock newWakeLock(int level, String tag) {
            return new WakeLock() {
                @Override public void acquire() { wakeLocks.incrementAndGet(); }
                @Override public void release() { wakeLocks.decrementAndGet(); }
            };
        }
    }
}
