from android_bridge.app.launch import run_on_desktop

raise SystemExit(run_on_desktop())
