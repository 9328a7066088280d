package standin;

import android.content.Intent;
import android.net.wifi.ScanResult;
import android.net.wifi.WifiManager;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Scanning, with Android's throttle, cache and silent failures. */
public final class Wifi extends WifiManager {
    public volatile boolean enabled = true, alwaysAvailable, throttled = true, sweepsFail;
    public volatile int sweepMs = 2000, refusals;
    public final List<Long> grantedMs = new CopyOnWriteArrayList<>();
    private final FakePhone phone;
    private boolean scripted;

    Wifi(FakePhone phone) { this.phone = phone; }

    @Override public boolean isWifiEnabled() { phone.enforceWifiPermissions(); return enabled; }
    @Override public boolean isScanAlwaysAvailable() { return alwaysAvailable; }

    @Override
    public boolean isScanThrottleEnabled() {
        FakePhone.since(30, "isScanThrottleEnabled");
        return throttled;
    }

    @Override
    public boolean startScan() {
        phone.enforceWifiPermissions();
        if (!phone.mayLocate()) {
            return false; // and no broadcast follows
        }
        long nowMs = phone.timeline.nowMs();
        boolean spent = grantedMs.stream().filter(ms -> nowMs - ms <= 120_000).count() >= 4;
        if (!phone.radioUsable() || throttled && spent) {
            refusals++;
            phone.timeline.at(nowMs, () -> announce(false));
            return false;
        }
        grantedMs.add(nowMs);
        if (!scripted) {
            phone.timeline.at(nowMs + sweepMs, this::finishSweep);
        }
        return true;
    }

    /** A recorded list of results, which comes at its own time, asked for or not. */
    public void addToScript(long timeMs, String[] bssids, long[] seenMs, int[] dbm, int[] mhz) {
        scripted = true;
        phone.timeline.at(timeMs, () -> {
            phone.aps.clear();
            for (int at = 0; at < bssids.length; at++) {
                Ap ap = phone.addAp(bssids[at]);
                ap.mcResponder = false;
                ap.sweptUs = 1000 * seenMs[at];
                ap.rssDbm = dbm[at];
                ap.freqMhz = mhz[at];
            }
            announce(true);
        });
    }

    public void finishSweep() {
        for (Ap ap : phone.aps) {
            if (ap.heard && !sweepsFail) {
                ap.sweptUs = 1000 * phone.timeline.nowMs();
            }
        }
        announce(!sweepsFail);
    }

    public void announce(boolean updated) {
        phone.broadcast(
                new Intent(SCAN_RESULTS_AVAILABLE_ACTION).putExtra(EXTRA_RESULTS_UPDATED, updated));
    }

    /** Every AP that was ever heard, each with the time when it last was; none without location. */
    @Override
    public List<ScanResult> getScanResults() {
        phone.enforceWifiPermissions();
        List<ScanResult> results = new ArrayList<>();
        for (Ap ap : phone.aps) {
            if (ap.sweptUs >= 0 && phone.mayLocate()) {
                ScanResult result = new ScanResult() {
                    @Override public boolean is80211mcResponder() { return ap.mcResponder; }

                    @Override
                    public boolean is80211azNtbResponder() {
                        FakePhone.since(35, "is80211azNtbResponder");
                        return ap.azResponder;
                    }
                };
                result.BSSID = ap.bssid;
                result.level = ap.rssDbm;
                result.frequency = ap.freqMhz;
                result.timestamp = ap.sweptUs;
                results.add(result);
            }
        }
        return results;
    }
}
