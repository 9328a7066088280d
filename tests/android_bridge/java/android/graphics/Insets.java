package android.graphics;

public class Insets {
    public int left, top, right, bottom;
}
