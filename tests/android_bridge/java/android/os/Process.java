package android.os;

public class Process {
    public static int myUid() { return 10123; }
}
