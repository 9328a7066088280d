package org.wifiloc;

/** Opens Fix's constructor to the tests. */
public final class FixReader {
    public static Fix read(String json) throws Exception { return new Fix(new org.json.JSONObject(json)); }
}
