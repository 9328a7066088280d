package android.net;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import standin.UnixSocket;

public class LocalSocket implements java.io.Closeable {
    private final UnixSocket socket = new UnixSocket();

    public void connect(LocalSocketAddress address) throws IOException { socket.connect(address.path); }
    public void setSoTimeout(int timeoutMs) throws IOException { socket.setTimeout(timeoutMs); }
    public InputStream getInputStream() throws IOException { return socket; }
    public OutputStream getOutputStream() throws IOException { return socket.output(); }
    @Override public void close() throws IOException { socket.close(); }
}
