package org.kivy.android;

public class PythonService {
    public static android.content.Context mService;
}
