package standin;

/** An access point, as the phone would measure it now. */
public final class Ap {
    public final String bssid;
    public volatile boolean heard = true, mcResponder = true, azResponder, answers = true;
    public volatile int rssDbm = -60, freqMhz = 5180, rangeMm = 5000, deviationMm = 250;
    public volatile int noiseMm = 50; // the most by which a range is off
    public volatile int minIntervalMs = 250; // between 802.11az measurements
    long sweptUs = -1, azMeasuredMs = Integer.MIN_VALUE;

    Ap(String bssid) { this.bssid = bssid; }
}
