package android.view;

public abstract class Display {
    public static final int DEFAULT_DISPLAY = 0;
    public abstract int getRotation();
}
