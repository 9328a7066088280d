package android.view;

public abstract class View {
    public abstract void requestApplyInsets();
    public abstract void setFitsSystemWindows(boolean fits);
}
