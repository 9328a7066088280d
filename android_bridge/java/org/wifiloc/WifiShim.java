package org.wifiloc;

import android.Manifest;
import android.app.AppOpsManager;
import android.content.BroadcastReceiver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.pm.PackageManager;
import android.location.LocationManager;
import android.net.MacAddress;
import android.net.wifi.ScanResult;
import android.net.wifi.WifiManager;
import android.net.wifi.rtt.RangingRequest;
import android.net.wifi.rtt.RangingResult;
import android.net.wifi.rtt.RangingResultCallback;
import android.net.wifi.rtt.WifiRttManager;
import android.os.Build;
import android.os.PowerManager;
import android.os.Process;
import android.os.SystemClock;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * Implements Android's Wi-Fi callbacks, which pyjnius cannot subclass, and queues their results as
 * packed records. Values keep Android's units. wifi/records.py unpacks the same layout.
 */
public final class WifiShim {
    public static final int SWEEP = 1, CACHE = 2, SWEEP_FAILED = 3, BURST = 4, BURST_FAILED = 5;
    public static final int READY = 0, BAD_MANIFEST = 1, NO_PERMISSION = 2, LOCATION_OFF = 3,
            IN_BACKGROUND = 4, WIFI_OFF = 5, DOZE = 6;

    private static final int HEADER_BYTES = 17, ENTRY_BYTES = 39, MAX_WAITING_RECORDS = 64;

    private final Context context;
    private final WifiManager wifi;
    private final WifiRttManager rtt; // null on a phone that cannot range
    private final LocationManager location;
    private final AppOpsManager appOps;
    private final PowerManager power;
    private final PowerManager.WakeLock awake;
    private final BlockingQueue<byte[]> records = new ArrayBlockingQueue<>(MAX_WAITING_RECORDS);
    // A ranging request needs the AP's ScanResult. An old one will do.
    private final Map<String, ScanResult> responders = new ConcurrentHashMap<>();

    private final BroadcastReceiver receiver = new BroadcastReceiver() {
        @Override
        public void onReceive(Context unused, Intent intent) {
            if (intent.getBooleanExtra(WifiManager.EXTRA_RESULTS_UPDATED, false)) {
                queueScanResults(SWEEP);
            } else {
                queue(header(SWEEP_FAILED, 0, 0));
            }
        }
    };

    public WifiShim(Context anyContext) {
        context = anyContext.getApplicationContext();
        wifi = (WifiManager) context.getSystemService(Context.WIFI_SERVICE);
        rtt = context.getPackageManager().hasSystemFeature(PackageManager.FEATURE_WIFI_RTT)
                ? (WifiRttManager) context.getSystemService(Context.WIFI_RTT_RANGING_SERVICE)
                : null;
        location = (LocationManager) context.getSystemService(Context.LOCATION_SERVICE);
        appOps = (AppOpsManager) context.getSystemService(Context.APP_OPS_SERVICE);
        power = (PowerManager) context.getSystemService(Context.POWER_SERVICE);
        awake = power.newWakeLock(PowerManager.PARTIAL_WAKE_LOCK, "wifiloc:radio");
    }

    /** Starts listening. A foreground service alone does not keep the CPU on in a pocket. */
    public void open() {
        awake.acquire();
        context.registerReceiver(
                receiver, new IntentFilter(WifiManager.SCAN_RESULTS_AVAILABLE_ACTION));
    }

    public void close() {
        context.unregisterReceiver(receiver);
        awake.release();
    }

    /** Returns what stops both scanning and ranging, or READY. Android itself fails silently. */
    public int obstacle() {
        if (!granted(Manifest.permission.ACCESS_WIFI_STATE)
                || !granted(Manifest.permission.CHANGE_WIFI_STATE)) {
            return BAD_MANIFEST;
        }
        if (!granted(Manifest.permission.ACCESS_FINE_LOCATION)) {
            return NO_PERMISSION;
        }
        if (!location.isLocationEnabled()) {
            return LOCATION_OFF;
        }
        // A permission given "while using the app" stays granted in a pocket; only its app op
        // changes. Location being off denies the op too, so that is checked first.
        if (appOps.checkOpNoThrow(AppOpsManager.OPSTR_FINE_LOCATION, Process.myUid(),
                context.getPackageName()) != AppOpsManager.MODE_ALLOWED) {
            return IN_BACKGROUND;
        }
        if (!wifi.isWifiEnabled() && !wifi.isScanAlwaysAvailable()) {
            return WIFI_OFF;
        }
        return power.isDeviceIdleMode() ? DOZE : READY;
    }

    public boolean scansAreThrottled() {
        return Build.VERSION.SDK_INT < 30 || wifi.isScanThrottleEnabled();
    }

    public boolean startScan() {
        try {
            return wifi.startScan();
        } catch (SecurityException refused) {
            return false;
        }
    }

    /** Queues Android's cached scan results, so that ranging need not wait for a sweep. */
    public void readCache() {
        queueScanResults(CACHE);
    }

    /** Returns the most APs that one request may hold, or zero on a phone that cannot range. */
    public int maxPeers() {
        return rtt == null ? 0 : RangingRequest.getMaxPeers();
    }

    /** Ranges responders of earlier records, given with commas. Returns false without permission. */
    public boolean startRanging(String addresses) {
        RangingRequest.Builder request = new RangingRequest.Builder();
        for (String address : addresses.split(",")) {
            request.addAccessPoint(responders.get(address));
        }
        try {
            rtt.startRanging(request.build(), Runnable::run, new Burst());
            return true;
        } catch (SecurityException refused) {
            return false;
        }
    }

    /** Returns the oldest record, or null after the timeout or a wake(). */
    public byte[] poll(long timeoutMs) throws InterruptedException {
        byte[] record = records.poll(timeoutMs, TimeUnit.MILLISECONDS);
        return record == null || record.length == 0 ? null : record;
    }

    public void wake() {
        records.offer(new byte[0]);
    }

    /** Queues the outcome of one ranging request. */
    private final class Burst extends RangingResultCallback {
        private final long askedMs = SystemClock.elapsedRealtime();

        @Override
        public void onRangingFailure(int code) {
            queue(header(BURST_FAILED, askedMs, 0));
        }

        @Override
        public void onRangingResults(List<RangingResult> results) {
            ByteBuffer record = header(BURST, askedMs, results.size());
            for (RangingResult result : results) {
                MacAddress address = result.getMacAddress();
                if (address == null) {
                    continue;
                }
                // Every other getter throws on a failed result.
                if (result.getStatus() != RangingResult.STATUS_SUCCESS) {
                    put(record, address, false, 0, 0, 0, 0, 0, 0);
                    continue;
                }
                ScanResult beacon = responders.get(address.toString());
                put(record, address, true, result.getRangingTimestampMillis(), result.getRssi(),
                        beacon == null ? 0 : beacon.frequency,
                        result.getDistanceMm(), result.getDistanceStdDevMm(), minIntervalUs(result));
            }
            queue(record);
        }
    }

    private void queueScanResults(int kind) {
        List<ScanResult> results;
        try {
            results = wifi.getScanResults();
        } catch (SecurityException refused) {
            queue(header(SWEEP_FAILED, 0, 0));
            return;
        }
        if (results == null) {
            results = Collections.emptyList();
        }
        ByteBuffer record = header(kind, 0, results.size());
        for (ScanResult result : results) {
            MacAddress address;
            try {
                address = MacAddress.fromString(result.BSSID);
            } catch (IllegalArgumentException | NullPointerException malformed) {
                continue; // an exception in a receiver would end the process
            }
            boolean responder = rangesTwoSided(result);
            if (responder) {
                responders.put(address.toString(), result);
            }
            put(record, address, responder, result.timestamp, result.level, result.frequency,
                    0, 0, 0);
        }
        queue(record);
    }

    private boolean granted(String permission) {
        return context.checkSelfPermission(permission) == PackageManager.PERMISSION_GRANTED;
    }

    /**
     * Two-sided ranging needs 802.11mc on the AP, or 802.11az on both the AP and the phone's chip.
     * Otherwise Android ranges one-sidedly, which is off by up to hundreds of metres.
     */
    private boolean rangesTwoSided(ScanResult ap) {
        if (ap.is80211mcResponder()) {
            return true;
        }
        // The characteristics are read each time, because they are empty until the chip is up.
        return rtt != null && Build.VERSION.SDK_INT >= 35 && ap.is80211azNtbResponder()
                && rtt.getRttCharacteristics()
                        .getBoolean(WifiRttManager.CHARACTERISTICS_KEY_BOOLEAN_NTB_INITIATOR);
    }

    /** An 802.11az responder that is asked again sooner than this repeats its last result. */
    private static long minIntervalUs(RangingResult result) {
        return Build.VERSION.SDK_INT >= 35 && result.is80211azNtbMeasurement()
                ? result.getMinTimeBetweenNtbMeasurementsMicros()
                : 0;
    }

    private static ByteBuffer header(int kind, long askedMs, int entries) {
        return ByteBuffer.allocate(HEADER_BYTES + entries * ENTRY_BYTES)
                .put((byte) kind).putLong(askedMs).putLong(SystemClock.elapsedRealtime());
    }

    private static void put(ByteBuffer record, MacAddress address, boolean canRange, long timestamp,
            int rssDbm, int freqMhz, int rangeMm, int deviationMm, long minIntervalUs) {
        record.put(address.toByteArray()).put((byte) (canRange ? 1 : 0)).putLong(timestamp)
                .putInt(rssDbm).putInt(freqMhz).putInt(rangeMm).putInt(deviationMm)
                .putLong(minIntervalUs);
    }

    private void queue(ByteBuffer record) {
        byte[] bytes = Arrays.copyOf(record.array(), record.position());
        while (!records.offer(bytes)) {
            records.poll(); // the queue is full, so the oldest record is dropped
        }
    }
}
