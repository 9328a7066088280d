"""Opens a live radio: chooses the interface, and the kind of `Card` that drives it."""

from typing import Optional, Sequence

from edge.clock import Clock, SystemClock
from edge.errors import InputError
from edge.site import AccessPoint
from edge.sources.radio import Radio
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
from jetson.wifi.linux_radio import LinuxRadio
from jetson.wifi.monitor_card import MonitorCard
from jetson.wifi.supplicant_card import SupplicantCard

RADIOS = ("auto", "nl80211", "pywifi", "scapy")


def open_radio(name: str, interface: Optional[str], aps: Optional[Sequence[AccessPoint]]) -> Radio:
    """`aps` are the bundle's. A survey passes None, to scan every channel and try every AP."""
    if name not in RADIOS:
        raise InputError(f"--radio {name}: choose one of {', '.join(RADIOS)}")
    site = None if aps is None else site_addresses(aps)
    clock = SystemClock()
    card = open_card(name, choose_interface(present_interfaces(), name, interface), clock)
    return LinuxRadio(card, site, clock)


def choose_interface(present: Sequence[Interface], radio: str, name: Optional[str]) -> Interface:
    """Prefers the mode that the radio needs, then monitor mode, and then a card that can range."""
    mode = MONITOR if radio == "scapy" else STATION
    named = [interface for interface in present if name in (None, interface.name)]
    if not named:
        names = ", ".join(interface.name for interface in present)
        raise InputError(f"--interface {name}: no such Wi-Fi interface; there is {names}")
    return min(named, key=lambda one: (one.mode != mode, one.mode != MONITOR, not one.initiator))


def open_card(radio: str, interface: Interface, clock: Clock) -> Card:
    if radio == "scapy" or (radio == "auto" and interface.mode == MONITOR):
        return MonitorCard(interface, clock)
    if interface.mode != STATION:
        raise InputError(
            f"{interface.name} is not in managed mode, so it cannot scan; pass another "
            f"--interface, or run: sudo iw dev {interface.name} set type managed"
        )
    if radio == "pywifi":
        return SupplicantCard(interface, clock)
    if may_administer():
        return Card(interface, clock)
    refusal = InputError(
        f"no permission to scan on {interface.name}; {grant('CAP_NET_ADMIN')}, "
        "or use --radio pywifi, which cannot range"
    )
    if radio == "nl80211":
        raise refusal
    try:
        return SupplicantCard(interface, clock)
    except InputError:
        raise refusal from None
