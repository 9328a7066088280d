package org.wifiloc.app;

public class ServiceWifiloc {
    public static String argument;
    public static void start(android.content.Context context, String given) {
        standin.FakePhone.current.startLocationService();
        argument = given;
    }
}
