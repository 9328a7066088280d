package android.os;

public abstract class Looper {
    public abstract void quit();
}
