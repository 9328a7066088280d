package android.os;

public class Handler {
    private final standin.MessageLoop loop;
    public Handler(Looper looper) { loop = (standin.MessageLoop) looper; }
    public final boolean post(Runnable work) { return loop.post(work); }
}
