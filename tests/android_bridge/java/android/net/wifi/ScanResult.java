package android.net.wifi;

public abstract class ScanResult {
    public String BSSID;
    public int level;
    public int frequency;
    public long timestamp;
    public abstract boolean is80211mcResponder();
    public abstract boolean is80211azNtbResponder();
}
