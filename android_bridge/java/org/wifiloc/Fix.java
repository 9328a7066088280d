package org.wifiloc;

import java.util.Locale;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** One fix, with the fields that docs/formats.md describes. Unknown values are null. */
public final class Fix {
    public enum Status { OK, DEGRADED, STALE, NO_FIX }

    public final Status status;
    public final String code, reason, building, floor, zone, motion, run;
    public final Double timeS, poseTimeS, ageS, latencyMs, floorProbability;
    public final Double xM, yM, latDeg, lonDeg, headingRad, headingVarRad2;
    /** The position's covariance: xx, xy and yy. */
    public final double[] covM2;
    public final int aps;
    public final Integer siteFloors;
    private final String json;

    Fix(JSONObject fields) throws JSONException {
        json = fields.toString();
        status = Status.valueOf(fields.getString("status").toUpperCase(Locale.ROOT));
        code = text(fields, "code");
        reason = text(fields, "reason");
        building = text(fields, "building");
        floor = text(fields, "floor");
        zone = text(fields, "zone");
        motion = text(fields, "motion");
        run = text(fields, "run");
        timeS = number(fields, "time_s");
        poseTimeS = number(fields, "pose_time_s");
        ageS = number(fields, "age_s");
        latencyMs = number(fields, "latency_ms");
        floorProbability = number(fields, "floor_probability");
        xM = number(fields, "x_m");
        yM = number(fields, "y_m");
        latDeg = number(fields, "lat_deg");
        lonDeg = number(fields, "lon_deg");
        headingRad = number(fields, "heading_rad");
        headingVarRad2 = number(fields, "heading_var_rad2");
        JSONArray cov = fields.optJSONArray("cov_m2");
        covM2 = cov == null
                ? null : new double[] {cov.getDouble(0), cov.getDouble(1), cov.getDouble(2)};
        aps = fields.optInt("aps");
        siteFloors = fields.isNull("site_floors") ? null : fields.getInt("site_floors");
    }

    static Fix stopped(String reason) {
        try {
            return new Fix(new JSONObject()
                    .put("status", "no_fix").put("code", "stopped").put("reason", reason));
        } catch (JSONException impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** Returns the fix as JSON. */
    @Override
    public String toString() {
        return json;
    }

    // Android's getString would turn a null into "null".
    private static String text(JSONObject fields, String name) throws JSONException {
        return fields.isNull(name) ? null : fields.getString(name);
    }

    private static Double number(JSONObject fields, String name) throws JSONException {
        return fields.isNull(name) ? null : Double.valueOf(fields.getDouble(name));
    }
}
