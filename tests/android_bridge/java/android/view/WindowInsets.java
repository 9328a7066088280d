package android.view;

public abstract class WindowInsets {
    public abstract android.graphics.Insets getInsets(int typeMask);
    public static class Type {
        public static int systemBars() { return standin.Content.systemBars(); }
        public static int displayCutout() { return standin.Content.displayCutout(); }
    }
}
