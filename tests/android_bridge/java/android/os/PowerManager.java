package android.os;

public abstract class PowerManager {
    public static final int PARTIAL_WAKE_LOCK = 1;
    public abstract boolean isDeviceIdleMode();
    public abstract WakeLock newWakeLock(int level, String tag);
    public abstract static class WakeLock {
        public abstract void acquire();
        public abstract void release();
    }
}
