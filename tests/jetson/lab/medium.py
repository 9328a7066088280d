"""In the guest: makes the virtual radios, carries their frames, and plays the simulated APs."""

import random
import socket
import threading
import time

from jetson.wifi.bss import address_text
from jetson.wifi.netlink import (
    Attributes,
    Netlink,
    pack_bytes,
    pack_int,
    pack_nested,
    split_attributes,
)
from tests.jetson.wifi.frames import ap_elements, beacon

# mac80211_hwsim's commands and attributes.
REGISTER, FRAME, SENT, NEW_RADIO, START_RANGING, REPORT_RANGING = 1, 2, 3, 4, 9, 11
RECEIVER, SENDER, BYTES, FLAGS, RATE, SIGNAL, TRIES, COOKIE = range(1, 9)
FREQ, ADDRESS, CAN_RANGE, REQUEST, RESULT = 19, 22, 26, 27, 28
# wlan0 can range, wlan1 is for monitoring and wlan2 for hostapd.
RADIOS = [bytes([2, 0xCC, 0, 0, 0, index]) for index in range(3)]
WIDTHS_MHZ = {0: 20, 1: 20, 2: 40, 3: 80, 5: 160}
SO_RCVBUFFORCE = 33


class Medium:
    def __init__(self):
        self.aps = {}
        self.widths_mhz = {}  # at which each AP was last ranged
        self._random = random.Random(0)
        self._link = link = Netlink("MAC80211_HWSIM")
        link.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        ftm = pack_bytes(1), pack_bytes(2), pack_int(5, 0b111), pack_int(6, 0b101111)
        can_range = pack_nested(CAN_RANGE, pack_int(1, 5), pack_nested(4, pack_nested(1, *ftm)))
        for radio in RADIOS:
            # Success is reported as the new radio's number, which `call` takes for damage.
            link.send(NEW_RADIO, pack_bytes(ADDRESS, radio), can_range * (radio == RADIOS[0]))
        link.call(REGISTER)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        beacons_due_s = 0
        while True:
            command, facts = self._link.event(beacons_due_s - time.monotonic()) or (None, None)
            if command == FRAME:
                self._carry(facts)
            elif command == START_RANGING:
                self._range(facts)
            if time.monotonic() >= beacons_due_s:
                beacons_due_s = time.monotonic() + 0.07
                for bssid, ap in self.aps.items():
                    # wlan0 may not probe above 5 GHz, so there it needs beacons too.
                    for radio in RADIOS[ap["freq_mhz"] < 5000 : 2] if ap["beacons"] else []:
                        self._announce(radio, bssid, ap)

    def _deliver(self, radio, frame, rss_dbm, freq_mhz):
        heard = pack_int(RATE, 0), pack_int(SIGNAL, rss_dbm, "i"), pack_int(FREQ, freq_mhz)
        self._link.send(FRAME, pack_bytes(RECEIVER, radio), pack_bytes(BYTES, frame), *heard)

    def _announce(self, radio, bssid, ap, answering=None):
        elements = ap_elements(ap["freq_mhz"], ap["width_mhz"], ap["advertises"])
        rss_dbm = round(self._random.choice(ap["rss_dbm"]))
        self._deliver(radio, beacon(bssid, elements, answering), rss_dbm, ap["freq_mhz"])

    def _carry(self, facts):
        sender, frame, freq_mhz = facts[SENDER], facts[BYTES], facts.integer(FREQ)
        for radio in RADIOS:
            if radio != sender:
                self._deliver(radio, frame, -50, freq_mhz)
        if frame[0] == 0x40:  # a probe request
            for bssid, ap in self.aps.items():
                if ap["freq_mhz"] == freq_mhz:
                    self._announce(sender, bssid, ap, frame[10:16])
        acknowledged = pack_int(FLAGS, facts.integer(FLAGS) | 4), pack_int(SIGNAL, -50, "i")
        tries = pack_bytes(TRIES, b"\0\x01" + b"\xff\0" * 3)
        cookie = pack_bytes(COOKIE, facts[COOKIE])
        self._link.send(SENT, pack_bytes(SENDER, sender), cookie, tries, *acknowledged)

    def _range(self, facts):
        results = []
        for kind, body in split_attributes(next(split_attributes(facts[REQUEST]))[1]):
            if kind != 5:
                continue
            peer = Attributes(body)
            bssid, channel = address_text(peer[1]), peer.nested(2)
            ap = self.aps.get(bssid)
            status, ftm = 3, [pack_int(1, 1)]  # failed, for want of a response
            if ap and ap["hangs"]:
                return
            if ap and ap["range_m"] and ap["freq_mhz"] == channel.integer(38):
                self.widths_mhz[bssid] = WIDTHS_MHZ[channel.integer(159)]
                rtt_ps = round(self._random.choice(ap["range_m"]) * 2e12 / 299792458)
                rss_dbm = round(self._random.choice(ap["rss_dbm"]))
                status, ftm = 0, [pack_int(9, rss_dbm, "i"), pack_int(13, rtt_ps, "q")]
            time_ns = int(time.clock_gettime(7) * 1e9)
            response = pack_nested(
                4,
                pack_int(2, status),
                pack_int(3, time_ns, "Q"),
                pack_nested(1, pack_nested(1, *ftm)),
            )
            results.append(pack_nested(len(results) + 1, pack_bytes(1, peer[1]), response))
        sender = pack_bytes(SENDER, facts[SENDER])
        self._link.send(REPORT_RANGING, sender, pack_nested(RESULT, pack_nested(5, *results)))
