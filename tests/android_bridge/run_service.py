"""Starts a packed app's service on the stand-in phone. The phone's Python runs this by itself.

python run_service.py CLASSES APS   # in the app's folder; APS is JSON: [[bssid, dBm, mm], ...]
"""

import contextlib
import io
import json
import os
import runpy
import sys
import time

import jnius_config


def main(classes, aps):
    sys.path[0] = os.getcwd()
    jnius_config.set_classpath(classes)
    jnius_config.add_options("-XX:+UseSerialGC", "-Xmx256m")
    from jnius import autoclass

    import edge.tools.bench
    from edge.clock import SystemClock

    assert edge.tools.bench.__file__ == os.path.abspath("edge/tools/bench.pyc")
    edge.tools.bench._RUNS = 20
    offset_s = min(-time.monotonic() + SystemClock().now_s() for _ in range(5))
    phone = autoclass("standin.FakePhone")(round(1000 * offset_s), False)
    phone.wifi.sweepMs = phone.rtt.burstMs = 10
    for bssid, rss_dbm, range_mm in json.loads(aps):
        ap = phone.addAp(bssid)
        ap.rssDbm, ap.rangeMm = rss_dbm, range_mm
    phone.becomeService()
    os.environ["PYTHON_SERVICE_ARGUMENT"] = ""
    printed = io.StringIO()

    def wait_for_a_fix():
        while " ok " not in printed.getvalue():
            time.sleep(0.05)

    with contextlib.redirect_stdout(printed):
        runpy.run_path("wifiloc_service.pyc", {"do_your_work": wait_for_a_fix}, "__main__")
    print(printed.getvalue())
    assert phone.timeline.crash is None and phone.wakeLocks.get() == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
