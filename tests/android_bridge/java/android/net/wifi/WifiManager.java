package android.net.wifi;

import java.util.List;

public abstract class WifiManager {
    public static final String SCAN_RESULTS_AVAILABLE_ACTION = "android.net.wifi.SCAN_RESULTS";
    public static final String EXTRA_RESULTS_UPDATED = "resultsUpdated";
    public abstract List<ScanResult> getScanResults();
    public abstract boolean isScanAlwaysAvailable();
    public abstract boolean isScanThrottleEnabled();
    public abstract boolean isWifiEnabled();
    public abstract boolean startScan();
}
