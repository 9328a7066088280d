package android.net;

public class LocalSocketAddress {
    public static final class Namespace {
        public static final Namespace FILESYSTEM = new Namespace();
    }

    final String path;

    public LocalSocketAddress(String name, Namespace namespace) { path = name; }
}
