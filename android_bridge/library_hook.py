"""A python-for-android hook that replaces the manifest of the library's Gradle project.

The default manifest exports the service, whose intent names the Python file to run, so any app
could run code with the host app's permissions. It also omits the permissions of buildozer.spec.
"""

from pathlib import Path

_MANIFEST = """\
<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    {% for permission in args.permissions %}
    <uses-permission android:name="{{ permission.name }}" />
    {% endfor %}
    <application>
        <service android:name="{{ args.package }}.ServiceWifiloc"
                 android:exported="false"
                 android:foregroundServiceType="location"
                 android:process=":service_wifiloc" />
    </application>
</manifest>
"""


def before_apk_build(toolchain: object) -> None:
    Path("templates/AndroidManifest.tmpl.xml").write_text(_MANIFEST)
