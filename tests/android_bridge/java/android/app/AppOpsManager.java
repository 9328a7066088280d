package android.app;

public abstract class AppOpsManager {
    public static final String OPSTR_FINE_LOCATION = "android:fine_location";
    public static final int MODE_ALLOWED = 0;
    public static final int MODE_IGNORED = 1;
    public abstract int checkOpNoThrow(String op, int uid, String packageName);
}
