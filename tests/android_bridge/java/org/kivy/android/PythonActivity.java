package org.kivy.android;

public class PythonActivity {
    public static android.app.Activity mActivity;
}
