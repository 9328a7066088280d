package android.app;

import android.content.Context;
import android.content.Intent;

public abstract class Activity extends Context {
    public static final int RESULT_OK = -1;
    public abstract android.view.Window getWindow();
    public abstract void runOnUiThread(Runnable action);
    public abstract void startActivityForResult(Intent intent, int requestCode);
}
