package android.net.wifi.rtt;

import android.net.wifi.ScanResult;
import android.os.Bundle;
import java.util.List;
import java.util.concurrent.Executor;

public abstract class WifiRttManager {
    public static final String CHARACTERISTICS_KEY_BOOLEAN_NTB_INITIATOR = "key_ntb_initiator";
    public abstract Bundle getRttCharacteristics();
    public abstract void startRanging(
            RangingRequest request, Executor executor, RangingResultCallback callback);
    protected static List<ScanResult> peersOf(RangingRequest request) { return request.peers; }
}
