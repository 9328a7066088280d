package org.wifiloc;

import android.app.Activity;
import android.app.ActivityManager;
import android.app.ActivityManager.RunningAppProcessInfo;
import android.graphics.Insets;
import android.os.Build;
import android.view.View;
import android.view.Window;
import android.view.WindowInsets;
import android.view.WindowManager;

/** Queries and adjusts the app's window. No method needs a permission. */
public final class Screen {
    private Screen() {}

    /**
     * From Android 11, a location service that starts off the screen gets no location. From 14 it
     * crashes in its own process, where the caller cannot catch the exception.
     */
    public static boolean allowsServiceStart() {
        if (Build.VERSION.SDK_INT < 30) {
            return true;
        }
        RunningAppProcessInfo process = new RunningAppProcessInfo();
        ActivityManager.getMyMemoryState(process);
        return process.importance <= RunningAppProcessInfo.IMPORTANCE_FOREGROUND;
    }

    /** Pads the window. From Android 15 it extends under the system bars and the camera's cutout. */
    public static void avoidSystemBars(Activity activity) {
        if (Build.VERSION.SDK_INT >= 35) {
            activity.runOnUiThread(() -> {
                View content = activity.getWindow().findViewById(Window.ID_ANDROID_CONTENT);
                // setFitsSystemWindows would do nothing: an edge-to-edge window gives it no insets.
                content.setOnApplyWindowInsetsListener((view, insets) -> {
                    Insets covered = insets.getInsets(
                            WindowInsets.Type.systemBars() | WindowInsets.Type.displayCutout());
                    view.setPadding(covered.left, covered.top, covered.right, covered.bottom);
                    return insets;
                });
                content.requestApplyInsets();
            });
        }
    }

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
