package android.os;

public class Build {
    public static String MODEL = "stand-in phone";
    public static class VERSION {
        public static int SDK_INT = 34;
    }
}
