package android.os;

public final class SystemClock {
    public static long elapsedRealtime() { return standin.Timeline.current.nowMs(); }
    public static long elapsedRealtimeNanos() { return 1_000_000 * elapsedRealtime(); }
}
