# `python -m android_bridge.stage FOLDER` lays out the project that this file describes.
[app]
title = wifiloc
package.name = app
package.domain = org.wifiloc
version = 0.1
source.dir = .
source.include_exts = py,kv,wifiloc
source.exclude_dirs = bin,java
# python3 brings sqlite3, which the survey's journal needs.
requirements = python3,kivy,pyjnius,numpy,android
orientation = portrait
services = wifiloc:wifiloc_service.py:foreground:foregroundServiceType=location

# Release 2026.05.09: Python 3.14, numpy 2.3 and pyjnius 1.7. Older ones lack foregroundServiceType.
p4a.branch = master
p4a.commit = 58d21141f17c889bf8585f5665921d72028f8831

android.minapi = 28
# At the default, 24, the build picks prebuilt Android wheels that it then cannot install
# (https://github.com/kivy/buildozer/issues/2051).
android.ndk_api = 28
# The least that Google Play accepts.
android.api = 36
android.archs = arm64-v8a
android.add_src = java
# Read "ONNX Runtime's release" in docs/android.md before raising this: later ones may lose NNAPI.
android.gradle_dependencies = com.microsoft.onnxruntime:onnxruntime-android:1.22.0
# Its Java binding is never loaded, and may not be aligned for 16 KB pages. Its libraries for
# other processors would let the APK install where it has no Python: keep them in step with archs.
android.add_packaging_options =
    exclude '**/libonnxruntime4j_jni.so',
    exclude 'lib/armeabi-v7a/**',
    exclude 'lib/x86/**',
    exclude 'lib/x86_64/**'
# A survey tells where its owner has been.
android.allow_backup = False
android.permissions =
    android.permission.ACCESS_WIFI_STATE,
    android.permission.CHANGE_WIFI_STATE,
    android.permission.ACCESS_FINE_LOCATION,
    android.permission.ACCESS_COARSE_LOCATION,
    android.permission.FOREGROUND_SERVICE,
    android.permission.FOREGROUND_SERVICE_LOCATION,
    android.permission.POST_NOTIFICATIONS,
    android.permission.WAKE_LOCK

# `buildozer --profile library ...` makes the library of docs/kotlin.md instead.
[app@library]
package.name = library
requirements = python3,pyjnius,numpy
p4a.bootstrap = service_library
p4a.hook = android_bridge/library_hook.py
android.debug_artifact = aar
android.release_artifact = aar

[buildozer]
log_level = 1
