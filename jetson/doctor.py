"""The checks of `wifiloc doctor` for Linux: access to the GPU, and a real scan and ranging."""

import contextlib
import errno
import glob
import grp
import os
import pwd
import stat
from typing import Dict, Iterator, List, Optional, Sequence, Set

from edge.clock import Clock, SystemClock
from edge.constants import MIN_APS
from edge.errors import InputError
from edge.scan import Scan
from edge.site import AccessPoint
from edge.tools.doctor import Diagnostic
from jetson.wifi.card import Card
from jetson.wifi.channel_plan import site_addresses
from jetson.wifi.interfaces import (
    MONITOR,
    STATION,
    Interface,
    grant,
    may_administer,
    present_interfaces,
)
from jetson.wifi.linux_radio import LinuxRadio, describe_trouble
from jetson.wifi.radios import choose_interface, open_card

_MODES = {STATION: "managed", MONITOR: "monitor"}
_BURSTS = 10  # each burst also tries three more of the APs that do not advertise FTM
_BUSY_TRIES = 10
_SERVICE_USER, _SERVICE_GROUP = "wifiloc", "video"  # as in wifiloc.service


def gpu_checks(devices: str = "/dev") -> Iterator[Diagnostic]:
    """On a Jetson, checks that this user and the service can open the GPU's device files."""
    memory = os.path.join(devices, "nvmap")
    if not os.path.exists(memory):
        return
    files = map(os.stat, [memory, *glob.glob(os.path.join(devices, "dri", "renderD*"))])
    readers = stat.S_IRGRP | stat.S_IROTH
    # A group is needed if it may read a file and other users may not.
    needed = {file.st_gid for file in files if file.st_mode & readers == stat.S_IRGRP}
    if os.geteuid():
        missing = needed - {os.getegid(), *os.getgroups()}
        yield from _group_check("this user", missing, "$USER, then log in again")
    with contextlib.suppress(KeyError):  # the service is not installed
        own = os.getgrouplist(_SERVICE_USER, pwd.getpwnam(_SERVICE_USER).pw_gid)
        missing = needed - {*own, grp.getgrnam(_SERVICE_GROUP).gr_gid}
        yield from _group_check("the service", missing, f"{_SERVICE_USER}, then restart it")


def _group_check(who: str, missing: Set[int], remedy_end: str) -> Iterator[Diagnostic]:
    known = {group.gr_gid: group.gr_name for group in grp.getgrall()}
    names = ",".join(sorted(known.get(gid, str(gid)) for gid in missing))
    if names:
        yield Diagnostic(
            "GPU", f"{who} is not in the group {names}", f"sudo usermod -aG {names} {remedy_end}"
        )


def radio_checks(
    interface: Optional[str], aps: Optional[Sequence[AccessPoint]]
) -> List[Diagnostic]:
    checks, site, clock = [], None, SystemClock()
    try:
        site = None if aps is None else site_addresses(aps)
    except InputError as error:
        checks.append(_problem("site APs", str(error)))
    topic = "interfaces"
    try:
        present = present_interfaces()
        chosen = choose_interface(present, "auto", interface)
        modes = ", ".join(f"{one.name} ({_MODES.get(one.mode, 'other mode')})" for one in present)
        checks += [Diagnostic(topic, f"{modes}; using {chosen.name}"), _ftm_check(chosen)]
        topic = "permissions"
        card = open_card("auto", chosen, clock)
    except InputError as error:
        return [*checks, _problem(topic, str(error))]
    if may_administer():
        checks.append(Diagnostic(topic, "may scan, range and change channel"))
    else:
        checks.append(Diagnostic(topic, "may measure RSSI, but not range", grant("CAP_NET_ADMIN")))
    try:
        checks.extend(air_checks(card, site, clock))
    except OSError as error:
        checks.append(_problem("scan", describe_trouble(chosen.name, error)))
    return checks


def _problem(topic: str, message: str) -> Diagnostic:
    """Splits a radio's error message, which gives any remedy after a semicolon."""
    finding, _, remedy = message.partition("; ")
    return Diagnostic(topic, finding, remedy or "try again; if it lasts, see what dmesg says")


def _ftm_check(interface: Interface) -> Diagnostic:
    initiator = interface.initiator
    if initiator:
        widths = ", ".join(map(str, initiator.widths_mhz))
        return Diagnostic(
            "FTM", f"{interface.name} ranges {initiator.max_peers} APs at once, at {widths} MHz"
        )
    return Diagnostic(
        "FTM",
        f"{interface.name} cannot range, so fixes come from RSSI alone",
        "to range, fit an Intel AX200; before Linux 5.0 it also needs backport-iwlwifi",
    )


def air_checks(
    card: Card, site: Optional[Dict[str, AccessPoint]], clock: Clock
) -> Iterator[Diagnostic]:
    """Scans, and ranges if the card can, to see which APs are heard and which answer."""
    radio = LinuxRadio(card, None, clock)
    scan = _scan_when_free(radio, clock)
    heard = {reading.bssid for reading in scan.readings}
    remedy = None if heard else "check that the card's antennas are connected"
    yield Diagnostic("scan", f"{len(heard)} APs heard in {scan.duration_s:.1f} s", remedy)
    if site:
        known = heard & set(site)
        enough = len({site[address].physical_ap for address in known}) >= MIN_APS
        remedy = f"a good fix needs {MIN_APS} APs: check the bundle's site, or survey this place"
        finding = f"{len(known)} of the bundle's {len(site)} APs heard here"
        yield Diagnostic("site APs", finding, None if enough else remedy)
    if card.initiator and heard:
        yield _ranging_check(radio)


def _scan_when_free(radio: LinuxRadio, clock: Clock) -> Scan:
    for _ in range(_BUSY_TRIES):
        try:
            return radio.scan()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            clock.sleep_until(clock.now_s() + 1.0)
    return radio.scan()


def _ranging_check(radio: LinuxRadio) -> Diagnostic:
    asked: Set[str] = set()
    answered: Set[str] = set()
    try:
        for burst in filter(None, (radio.burst() for _ in range(_BURSTS))):
            asked.update(reading.bssid for reading in burst.readings)
            answered.update(r.bssid for r in burst.readings if r.range_m is not None)
    except OSError as error:
        if not asked:
            return _problem("ranging", f"the card refused to range: {error.strerror}")
    finding = f"{len(answered)} of {len(asked)} APs answered a ranging request"
    if not answered:
        return Diagnostic(
            "ranging", finding, "turn on the APs' FTM responder (802.11mc), or use RSSI"
        )
    return Diagnostic("ranging", f"{finding}: {', '.join(sorted(answered))}")
