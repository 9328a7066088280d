package android.app;

public class ActivityManager {
    public static void getMyMemoryState(RunningAppProcessInfo outState) {
        outState.importance = standin.FakePhone.current.importance();
    }
    public static class RunningAppProcessInfo {
        public static final int IMPORTANCE_FOREGROUND = 100;
        public static final int IMPORTANCE_FOREGROUND_SERVICE = 125;
        public int importance;
    }
}
