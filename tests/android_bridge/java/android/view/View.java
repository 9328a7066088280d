package android.view;

public abstract class View {
    public abstract void requestApplyInsets();
    public abstract void setFitsSystemWindows(boolean fits);
    public abstract void setOnApplyWindowInsetsListener(OnApplyWindowInsetsListener listener);
    public abstract void setPadding(int left, int top, int right, int bottom);
    public interface OnApplyWindowInsetsListener {
        WindowInsets onApplyWindowInsets(View view, WindowInsets insets);
    }
}
