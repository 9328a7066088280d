package org.wifiloc;

import android.content.Context;
import android.content.Intent;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;

/** Moves files in and out through the system's picker, which needs no storage permission. */
public final class Documents {
    private Documents() {}

    public static Intent openIntent() {
        return new Intent(Intent.ACTION_OPEN_DOCUMENT)
                .addCategory(Intent.CATEGORY_OPENABLE).setType("*/*");
    }

    public static Intent createIntent(String name, String mediaType) {
        return new Intent(Intent.ACTION_CREATE_DOCUMENT)
                .addCategory(Intent.CATEGORY_OPENABLE).setType(mediaType)
                .putExtra(Intent.EXTRA_TITLE, name);
    }

    public static void read(Context context, Intent picked, String path) throws IOException {
        try (InputStream in = context.getContentResolver().openInputStream(picked.getData());
                OutputStream out = new FileOutputStream(path)) {
            copy(in, out);
        }
    }

    public static void write(Context context, Intent picked, String path) throws IOException {
        // Plain "w" may leave the tail of a longer file.
        try (InputStream in = new FileInputStream(path);
                OutputStream out =
                        context.getContentResolver().openOutputStream(picked.getData(), "wt")) {
            copy(in, out);
        }
    }

    private static void copy(InputStream in, OutputStream out) throws IOException {
        if (in == null || out == null) {
            throw new IOException("the app that holds the document has stopped");
        }
        byte[] buffer = new byte[1 << 16];
        for (int count; (count = in.read(buffer)) >= 0; ) {
            out.write(buffer, 0, count);
        }
    }
}
