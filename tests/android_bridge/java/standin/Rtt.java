package standin;

import android.net.MacAddress;
import android.net.wifi.ScanResult;
import android.net.wifi.rtt.RangingRequest;
import android.net.wifi.rtt.RangingResult;
import android.net.wifi.rtt.RangingResultCallback;
import android.net.wifi.rtt.WifiRttManager;
import android.os.Build;
import android.os.Bundle;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.Executor;
import java.util.stream.Collectors;

/** Ranging: of the APs as they are, or as a script recorded them. */
public final class Rtt extends WifiRttManager {
    private static final int ONE_SIDED_BIAS_MM = 300_000;

    public volatile boolean hasAz, fails, silent, scripted;
    public volatile int burstMs = 50, requests;
    public volatile int tooSoon; // times that an 802.11az peer was asked within its least interval
    public volatile long frozenMs = -1; // if set, every result is a cached one from then
    public volatile long callbackNs, requestNs; // time inside the app's callback, and inside here
    public volatile String lastPeers = "", callbackThread = "";
    private final TreeMap<Long, Map<String, int[]>> script = new TreeMap<>();
    private final Random noise = new Random(0);
    private final FakePhone phone;

    Rtt(FakePhone phone) { this.phone = phone; }

    public void addToScript(long timeMs, String bssid, int rangeMm, int rssDbm) {
        scripted = true;
        script.computeIfAbsent(timeMs, key -> new HashMap<>())
                .put(bssid, new int[] {rangeMm, 0, rssDbm});
    }

    @Override
    public Bundle getRttCharacteristics() {
        FakePhone.since(34, "getRttCharacteristics");
        return new Bundle() {
            @Override
            public boolean getBoolean(String key) {
                return hasAz && key.equals(CHARACTERISTICS_KEY_BOOLEAN_NTB_INITIATOR);
            }
        };
    }

    @Override
    public void startRanging(
            RangingRequest request, Executor executor, RangingResultCallback callback) {
        long startNs = System.nanoTime(), nowMs = phone.timeline.nowMs();
        List<ScanResult> peers = peersOf(request);
        if (peers.isEmpty() || peers.size() > RangingRequest.getMaxPeers()) {
            throw new IllegalArgumentException(peers.size() + " peers");
        }
        phone.enforceWifiPermissions();
        if (phone.radioUsable() && !phone.mayLocate()) {
            throw new SecurityException("no fine location permission");
        }
        requests++;
        lastPeers = peers.stream().map(peer -> peer.BSSID).collect(Collectors.joining(","));
        if (fails || !phone.radioUsable()) {
            int code = fails ? RangingResultCallback.STATUS_CODE_FAIL
                    : RangingResultCallback.STATUS_CODE_FAIL_RTT_NOT_AVAILABLE;
            phone.timeline.at(nowMs, () -> executor.execute(() -> callback.onRangingFailure(code)));
        } else if (!silent) {
            Map.Entry<Long, Map<String, int[]>> burst = script.pollFirstEntry();
            long endMs = burst == null ? nowMs + burstMs : burst.getKey();
            Map<String, int[]> answers = burst == null ? present() : burst.getValue();
            List<RangingResult> results = new ArrayList<>();
            for (ScanResult peer : peers) {
                results.add(measure(peer.BSSID, answers.get(peer.BSSID), nowMs, endMs));
            }
            phone.timeline.at(endMs, () -> executor.execute(() -> answer(results, callback)));
        }
        requestNs += System.nanoTime() - startNs;
    }

    private Map<String, int[]> present() {
        Map<String, int[]> answers = new HashMap<>();
        for (Ap ap : phone.aps) {
            if (ap.heard && ap.answers && !scripted) {
                int biasMm = usesAz(ap) || ap.mcResponder ? 0 : ONE_SIDED_BIAS_MM;
                int errorMm = biasMm + noise.nextInt(2 * ap.noiseMm + 1) - ap.noiseMm;
                answers.put(ap.bssid, new int[] {ap.rangeMm + errorMm, ap.deviationMm, ap.rssDbm});
            }
        }
        return answers;
    }

    /** Android prefers 802.11az by itself, wherever both ends have it. */
    private boolean usesAz(Ap ap) { return hasAz && ap.azResponder && Build.VERSION.SDK_INT >= 35; }

    private RangingResult measure(String bssid, int[] values, long askedMs, long endMs) {
        for (Ap ap : phone.aps) {
            if (values != null && usesAz(ap) && ap.bssid.equals(bssid)) {
                if (askedMs < ap.azMeasuredMs + ap.minIntervalMs) {
                    tooSoon++;
                } else {
                    ap.azMeasuredMs = endMs;
                }
                return result(bssid, values, ap.azMeasuredMs, 1000L * ap.minIntervalMs);
            }
        }
        return result(bssid, values, frozenMs < 0 ? endMs : frozenMs, -1);
    }

    private void answer(List<RangingResult> results, RangingResultCallback callback) {
        if (!phone.mayLocate()) {
            callback.onRangingFailure(RangingResultCallback.STATUS_CODE_FAIL);
            return;
        }
        callbackThread = Thread.currentThread().getName();
        long startNs = System.nanoTime();
        callback.onRangingResults(results);
        callbackNs += System.nanoTime() - startNs;
    }

    /** Of range, deviation and RSS; a failure if they are null. The interval is -1 in 802.11mc. */
    public static RangingResult result(String bssid, int[] values, long timeMs, long intervalUs) {
        MacAddress address = MacAddress.fromString(bssid);
        return new RangingResult() {
            @Override public int getStatus() { return values == null ? STATUS_FAIL : STATUS_SUCCESS; }
            @Override public MacAddress getMacAddress() { return address; }
            @Override public int getDistanceMm() { return measured()[0]; }
            @Override public int getDistanceStdDevMm() { return measured()[1]; }
            @Override public int getRssi() { return measured()[2]; }
            @Override public long getRangingTimestampMillis() { measured(); return timeMs; }

            @Override
            public boolean is80211azNtbMeasurement() {
                FakePhone.since(35, "is80211azNtbMeasurement");
                measured();
                return intervalUs >= 0;
            }

            @Override
            public long getMinTimeBetweenNtbMeasurementsMicros() {
                FakePhone.since(35, "getMinTimeBetweenNtbMeasurementsMicros");
                return intervalUs;
            }

            private int[] measured() {
                if (values == null) {
                    throw new IllegalStateException("the result is not a success");
                }
                return values;
            }
        };
    }
}
