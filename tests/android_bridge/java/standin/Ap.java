package standin;

/** An access point, as the phone would measure it now. */
public final class Ap {
    public final String bssid;
    public volatile boolean heard = true, responder = true, answers = true;
    public volatile int rssDbm = -60, rangeMm = 5000, deviationMm = 250;
    long sweptUs = -1;

    Ap(String bssid) { this.bssid = bssid; }
}
