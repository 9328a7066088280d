package android.os;

public class HandlerThread extends Thread {
    private final standin.MessageLoop loop = new standin.MessageLoop();
    public HandlerThread(String name) { super(name); }
    @Override public void run() { loop.run(); }
    public Looper getLooper() { return isAlive() ? loop : null; }
    public boolean quit() { loop.quit(); return isAlive(); }
}
