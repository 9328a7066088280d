package org.wifiloc;

import android.app.Activity;
import android.view.WindowManager;

/** Keeps the screen on while the app is in front, which needs no permission. */
public final class Screen {
    private Screen() {}

    public static void keepOn(Activity activity, boolean on) {
        activity.runOnUiThread(() -> {
            if (on) {
                activity.getWindow().addFlags(WindowManager.LayoutParams.FLAG_KEEP_SCREEN_ON);
            } else {
                activity.getWindow().clearFlags(WindowManager.LayoutParams.FLAG_KEEP_SCREEN_ON);
            }
        });
    }
}
