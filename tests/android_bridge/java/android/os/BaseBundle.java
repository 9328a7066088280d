package android.os;

public abstract class BaseBundle {
    public abstract boolean getBoolean(String key);
}
