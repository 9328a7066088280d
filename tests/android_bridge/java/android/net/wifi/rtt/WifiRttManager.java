package android.net.wifi.rtt;

import android.net.wifi.ScanResult;
import java.util.List;
import java.util.concurrent.Executor;

public abstract class WifiRttManager {
    public abstract void startRanging(
            RangingRequest request, Executor executor, RangingResultCallback callback);
    protected static List<ScanResult> peersOf(RangingRequest request) { return request.peers; }
}
