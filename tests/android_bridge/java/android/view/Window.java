package android.view;

public abstract class Window {
    public static final int ID_ANDROID_CONTENT = 16908290;
    public abstract View findViewById(int id);
    public abstract void addFlags(int flags);
    public abstract void clearFlags(int flags);
}
