package android.location;

public abstract class LocationManager {
    public abstract boolean isLocationEnabled();
}
