package org.wifiloc;

import android.Manifest;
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
 * Owns the callbacks, which pyjnius cannot subclass, and queues what they bring as packed records.
 * Values keep Android's units. records.py holds the other half of the layout.
 */
public final class WifiShim {
    public static final int SWEEP = 1, CACHE = 2, SWEEP_FAILED = 3, BURST = 4, BURST_FAILED = 5;
    public static final int READY = 0, NO_PERMISSION = 1, LOCATION_OFF = 2, WIFI_OFF = 3, DOZE = 4;

    private static final int HEADER_BYTES = 17, ENTRY_BYTES = 31, MAX_WAITING_RECORDS = 64;

    private final Context context;
    private final WifiManager wifi;
    private final WifiRttManager rtt; // null on a phone that cannot range
    private final LocationManager location;
    private final PowerManager power;
    private final PowerManager.WakeLock awake;
    private final BlockingQueue<byte[]> records = new ArrayBlockingQueue<>(MAX_WAITING_RECORDS);
    // A request needs the AP's ScanResult, and takes an old one as well as a new one.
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

    /** What stops both scanning and ranging. Android itself only fails silently. */
    public int obstacle() {
        if (context.checkSelfPermission(Manifest.permission.ACCESS_FINE_LOCATION)
                != PackageManager.PERMISSION_GRANTED) {
            return NO_PERMISSION;
        }
        if (!location.isLocationEnabled()) {
            return LOCATION_OFF;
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

    /** Queues what Android remembers, so that ranging need not wait for a sweep. */
    public void readCache() {
        queueScanResults(CACHE);
    }

    /** Zero on a phone that cannot range. */
    public int maxPeers() {
        return rtt == null ? 0 : RangingRequest.getMaxPeers();
    }

    /** Asks responders from earlier records, joined by commas. False if permission is missing. */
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

    /** The oldest record, or null after the timeout or a wake(). */
    public byte[] poll(long timeoutMs) throws InterruptedException {
        byte[] record = records.poll(timeoutMs, TimeUnit.MILLISECONDS);
        return record == null || record.length == 0 ? null : record;
    }

    public void wake() {
        records.offer(new byte[0]);
    }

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
                    put(record, address, false, 0, 0, 0, 0, 0);
                    continue;
                }
                ScanResult beacon = responders.get(address.toString());
                put(record, address, true, result.getRangingTimestampMillis(), result.getRssi(),
                        beacon == null ? 0 : beacon.frequency,
                        result.getDistanceMm(), result.getDistanceStdDevMm());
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
                continue; // thrown from a receiver, it would end the process
            }
            // Any other AP could only be ranged one-sidedly, which is off by up to hundreds of metres.
            boolean responder = result.is80211mcResponder();
            if (responder) {
                responders.put(address.toString(), result);
            }
            put(record, address, responder, result.timestamp, result.level, result.frequency, 0, 0);
        }
        queue(record);
    }

    private static ByteBuffer header(int kind, long askedMs, int entries) {
        return ByteBuffer.allocate(HEADER_BYTES + entries * ENTRY_BYTES)
                .put((byte) kind).putLong(askedMs).putLong(SystemClock.elapsedRealtime());
    }

    private static void put(ByteBuffer record, MacAddress address, boolean ranges, long timestamp,
            int rssDbm, int freqMhz, int rangeMm, int deviationMm) {
        record.put(address.toByteArray()).put((byte) (ranges ? 1 : 0)).putLong(timestamp)
                .putInt(rssDbm).putInt(freqMhz).putInt(rangeMm).putInt(deviationMm);
    }

    private void queue(ByteBuffer record) {
        byte[] bytes = Arrays.copyOf(record.array(), record.position());
        while (!records.offer(bytes)) {
            records.poll(); // nobody is reading, and the oldest is worth least
        }
    }
}
