package standin;

import android.net.MacAddress;
import android.net.wifi.ScanResult;
import android.net.wifi.rtt.RangingRequest;
import android.net.wifi.rtt.RangingResult;
import android.net.wifi.rtt.RangingResultCallback;
import android.net.wifi.rtt.WifiRttManager;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Executor;
import java.util.stream.Collectors;

/** Ranging: of the APs as they are, or as a script recorded them. */
public final class Rtt extends WifiRttManager {
    public volatile boolean nearbyPermitted = true, fails, silent, scripted;
    public volatile int burstMs = 50, requests;
    public volatile long frozenMs = -1; // if set, every result is a cached one from then
    public volatile long callbackNs, requestNs; // time inside the app's callback, and inside here
    public volatile String lastPeers = "", callbackThread = "";
    private final TreeMap<Long, Map<String, int[]>> script = new TreeMap<>();
    private final FakePhone phone;

    Rtt(FakePhone phone) { this.phone = phone; }

    public void addToScript(long timeMs, String bssid, int rangeMm, int rssDbm) {
        scripted = true;
        script.computeIfAbsent(timeMs, key -> new HashMap<>())
                .put(bssid, new int[] {rangeMm, 0, rssDbm});
    }

    @Override
    public void startRanging(
            RangingRequest request, Executor executor, RangingResultCallback callback) {
        long startNs = System.nanoTime(), nowMs = phone.timeline.nowMs();
        List<ScanResult> peers = peersOf(request);
        if (peers.isEmpty() || peers.size() > RangingRequest.getMaxPeers()) {
            throw new IllegalArgumentException(peers.size() + " peers");
        }
        if (!phone.permitted || !nearbyPermitted) {
            throw new SecurityException("no permission to range");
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
            phone.timeline.at(endMs, () -> answer(peers, answers, endMs, executor, callback));
        }
        requestNs += System.nanoTime() - startNs;
    }

    private Map<String, int[]> present() {
        Map<String, int[]> answers = new HashMap<>();
        for (Ap ap : phone.aps) {
            if (ap.heard && ap.responder && ap.answers && !scripted) {
                answers.put(ap.bssid, new int[] {ap.rangeMm, ap.deviationMm, ap.rssDbm});
            }
        }
        return answers;
    }

    private void answer(List<ScanResult> peers, Map<String, int[]> answers, long timeMs,
            Executor executor, RangingResultCallback callback) {
        List<RangingResult> results = new ArrayList<>();
        for (ScanResult peer : peers) {
            results.add(result(
                    peer.BSSID, answers.get(peer.BSSID), frozenMs < 0 ? timeMs : frozenMs));
        }
        executor.execute(() -> {
            callbackThread = Thread.currentThread().getName();
            long startNs = System.nanoTime();
            callback.onRangingResults(results);
            callbackNs += System.nanoTime() - startNs;
        });
    }

    /** Of range, deviation and RSS; a failure if they are null. */
    public static RangingResult result(String bssid, int[] values, long timeMs) {
        MacAddress address = MacAddress.fromString(bssid);
        return new RangingResult() {
            @Override public int getStatus() { return values == null ? STATUS_FAIL : STATUS_SUCCESS; }
            @Override public MacAddress getMacAddress() { return address; }
            @Override public int getDistanceMm() { return measured()[0]; }
            @Override public int getDistanceStdDevMm() { return measured()[1]; }
            @Override public int getRssi() { return measured()[2]; }
            @Override public long getRangingTimestampMillis() { measured(); return timeMs; }

            private int[] measured() {
                if (values == null) {
                    throw new IllegalStateException("the result is not a success");
                }
                return values;
            }
        };
    }
}
