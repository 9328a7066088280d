package org.wifiloc.library;

import android.content.Context;
import standin.KotlinApp;

public class ServiceWifiloc {
    public static void prepare(Context context) { KotlinApp.current.prepare(); }
    public static void start(Context context, String argument) { KotlinApp.current.launch(argument); }
    public static void stop(Context context) { KotlinApp.current.stopped = true; }
}
