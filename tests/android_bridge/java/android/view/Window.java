package android.view;

public abstract class Window {
    public abstract void addFlags(int flags);
    public abstract void clearFlags(int flags);
}
