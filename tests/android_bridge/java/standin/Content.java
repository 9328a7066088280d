package standin;

import android.graphics.Insets;
import android.os.Build;
import android.view.View;
import android.view.WindowInsets;

/** An activity's content view. The camera is at the top of the phone, and the bars stay upright. */
public final class Content extends View {
    private static final int SYSTEM_BARS = 7, DISPLAY_CUTOUT = 128;
    private static final int STATUS_BAR_PX = 60, NAVIGATION_BAR_PX = 40, CUTOUT_PX = 90;
    public volatile int[] paddingPx = {0, 0, 0, 0}; // left, top, right, bottom
    private final FakePhone phone;
    private OnApplyWindowInsetsListener listener;

    Content(FakePhone phone) { this.phone = phone; }

    public static int systemBars() {
        FakePhone.since(30, "systemBars");
        return SYSTEM_BARS;
    }

    public static int displayCutout() {
        FakePhone.since(30, "displayCutout");
        return DISPLAY_CUTOUT;
    }

    /** Android marks this view's fitting as optional, so edge to edge it fits empty insets. */
    @Override public void setFitsSystemWindows(boolean fits) {}

    @Override
    public void setOnApplyWindowInsetsListener(OnApplyWindowInsetsListener given) { listener = given; }

    @Override
    public void setPadding(int left, int top, int right, int bottom) {
        paddingPx = new int[] {left, top, right, bottom};
    }

    @Override
    public void requestApplyInsets() {
        if (listener != null) {
            listener.onApplyWindowInsets(this, new WindowInsets() {
                @Override public Insets getInsets(int types) { return insets(types); }
            });
        }
    }

    private Insets insets(int types) {
        FakePhone.since(30, "getInsets");
        Insets insets = new Insets();
        if (Build.VERSION.SDK_INT < 35) { // the window's decor has consumed them
            return insets;
        }
        if ((types & SYSTEM_BARS) != 0) {
            insets.top = STATUS_BAR_PX;
            insets.bottom = NAVIGATION_BAR_PX;
        }
        if ((types & DISPLAY_CUTOUT) != 0) {
            insets.top = phone.rotation == 0 ? CUTOUT_PX : insets.top;
            insets.left = phone.rotation == 1 ? CUTOUT_PX : 0;
            insets.bottom = phone.rotation == 2 ? CUTOUT_PX : insets.bottom;
            insets.right = phone.rotation == 3 ? CUTOUT_PX : 0;
        }
        return insets;
    }
}
