package android.net.wifi.rtt;

import android.net.wifi.ScanResult;
import java.util.ArrayList;
import java.util.List;

public final class RangingRequest {
    final List<ScanResult> peers = new ArrayList<>();

    public static int getMaxPeers() { return 10; }

    public static final class Builder {
        private final RangingRequest request = new RangingRequest();

        public Builder addAccessPoint(ScanResult ap) {
            if (ap == null) {
                throw new IllegalArgumentException("no ScanResult");
            }
            request.peers.add(ap);
            return this;
        }

        public RangingRequest build() { return request; }
    }
}
