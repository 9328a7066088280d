package android.hardware.display;

public abstract class DisplayManager {
    public abstract android.view.Display getDisplay(int displayId);
}
