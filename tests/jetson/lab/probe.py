"""In the guest: prints, as JSON lines, what a surveying radio hears or what the doctor finds."""

import json
import os
import sys

from edge.errors import InputError
from edge.sources.radio import Outage
from jetson.wifi.radios import open_radio

NOBODY = 65534


def main(what, interface, user="root"):
    if user != "root":
        # Loaded first, since another user may not be able to read this Python's files.
        import pywifi  # noqa: F401

        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    if what == "doctor":
        from edge.bundle.archive import load_bundle
        from jetson.doctor import radio_checks

        checks = radio_checks(None, load_bundle(interface).aps)
        print(json.dumps({check.topic: check[1:] for check in checks}))
        return
    for event in open_radio(what, interface, None).scans():
        if isinstance(event, Outage):
            line = {"kind": "outage", "reason": event}
        else:
            line = {"kind": event.kind, "heard": {r.bssid: r._asdict() for r in event.readings}}
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        sys.exit(str(error))
