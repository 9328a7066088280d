package standin;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.ProtocolFamily;
import java.net.SocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** A real Unix socket behind LocalSocket. It needs Java 16, but is compiled for Java 8. */
public final class UnixSocket extends InputStream {
    public static final AtomicInteger attempts = new AtomicInteger();
    private SocketChannel channel;
    private int timeoutMs;

    /** As on Android, only connecting and asking for a stream create the socket. */
    private SocketChannel created() {
        try {
            if (channel == null) {
                channel = (SocketChannel) SocketChannel.class.getMethod("open", ProtocolFamily.class)
                        .invoke(null, StandardProtocolFamily.valueOf("UNIX"));
            }
            return channel;
        } catch (ReflectiveOperationException tooOld) {
            throw new AssertionError(tooOld);
        }
    }

    /** A full backlog blocks it until the timeout, or for ever if there is none. */
    public void connect(String path) throws IOException {
        attempts.incrementAndGet();
        try {
            created().configureBlocking(timeoutMs == 0);
            channel.connect((SocketAddress) Class.forName("java.net.UnixDomainSocketAddress")
                    .getMethod("of", String.class).invoke(null, path));
            channel.configureBlocking(true);
        } catch (IOException failed) {
            if (String.valueOf(failed.getMessage()).contains("temporarily unavailable")) {
                LockSupport.parkNanos(timeoutMs * 1_000_000L);
            }
            throw failed;
        } catch (ReflectiveOperationException tooOld) {
            throw new AssertionError(tooOld);
        }
    }

    public void setTimeout(int ms) throws IOException {
        if (channel == null) {
            throw new IOException("socket not created");
        }
        timeoutMs = ms;
    }

    public OutputStream output() { return Channels.newOutputStream(created()); }

    @Override
    public int read(byte[] into, int at, int count) throws IOException {
        try (Selector selector = Selector.open()) {
            channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            if (selector.select(timeoutMs) == 0) {
                throw new IOException("Try again");
            }
        }
        return channel.read(ByteBuffer.wrap(into, at, count));
    }

    @Override
    public int read() throws IOException {
        byte[] one = new byte[1];
        return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
    }

    @Override
    public void close() throws IOException {
        if (channel != null) {
            channel.close();
        }
    }
}
