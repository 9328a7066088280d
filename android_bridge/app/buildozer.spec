# `python -m android_bridge.stage FOLDER` lays out the project that this file describes.
[app]
title = wifiloc
package.name = app
package.domain = org.wifiloc
version = 0.1
source.dir = .
source.include_exts = py,kv,wifiloc
source.exclude_dirs = bin,java
requirements = python3,kivy,pyjnius,numpy,android
orientation = portrait
# foregroundServiceType needs a recent python-for-android, such as 2026.05.09.
services = wifiloc:wifiloc_service.py:foreground:foregroundServiceType=location

android.minapi = 28
android.ndk_api = 28
android.api = 34
android.archs = arm64-v8a
android.add_src = java
# Read Privacy in docs/android.md before raising this: later packages bring telemetry.
android.gradle_dependencies = com.microsoft.onnxruntime:onnxruntime-android:1.24.2
# A survey tells where its owner has been.
android.allow_backup = False
android.permissions =
    android.permission.ACCESS_WIFI_STATE,
    android.permission.CHANGE_WIFI_STATE,
    android.permission.ACCESS_FINE_LOCATION,
    android.permission.ACCESS_COARSE_LOCATION,
    android.permission.NEARBY_WIFI_DEVICES,
    android.permission.FOREGROUND_SERVICE,
    android.permission.FOREGROUND_SERVICE_LOCATION,
    android.permission.POST_NOTIFICATIONS,
    android.permission.WAKE_LOCK

[buildozer]
log_level = 1
