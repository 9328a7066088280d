package android.net;

public final class MacAddress {
    private final byte[] bytes = new byte[6];
    private final String text;

    private MacAddress(String address) {
        if (!address.matches("(\\p{XDigit}{2}:){5}\\p{XDigit}{2}")) {
            throw new IllegalArgumentException(address);
        }
        for (int at = 0; at < 6; at++) {
            bytes[at] = (byte) Integer.parseInt(address.substring(3 * at, 3 * at + 2), 16);
        }
        text = address.toLowerCase(java.util.Locale.ROOT);
    }

    public static MacAddress fromString(String address) { return new MacAddress(address); }
    public byte[] toByteArray() { return bytes.clone(); }
    @Override public String toString() { return text; }
}
