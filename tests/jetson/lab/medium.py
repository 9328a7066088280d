"""In the guest: makes the virtual radios, carries their frames, and plays the simulated APs."""

import random
import socket
import threading
import time

from jetson.wifi.bss import address_text
from jetson.wifi.netlink import Netlink, attribute, inside, items, nest, number, packed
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
        ftm = attribute(1), attribute(2), packed(5, 0b111), packed(6, 0b101111)
        can_range = nest(CAN_RANGE, packed(1, 5), nest(4, nest(1, *ftm)))
        for radio in RADIOS:
            # Success is reported as the new radio's number, which `call` takes for damage.
            link.send(NEW_RADIO, attribute(ADDRESS, radio), can_range * (radio == RADIOS[0]))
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
        heard = packed(RATE, 0), packed(SIGNAL, rss_dbm, "i"), packed(FREQ, freq_mhz)
        self._link.send(FRAME, attribute(RECEIVER, radio), attribute(BYTES, frame), *heard)

    def _announce(self, radio, bssid, ap, answering=None):
        elements = ap_elements(ap["freq_mhz"], ap["width_mhz"], ap["advertises"])
        rss_dbm = round(self._random.choice(ap["rss_dbm"]))
        self._deliver(radio, beacon(bssid, elements, answering), rss_dbm, ap["freq_mhz"])

    def _carry(self, facts):
        sender, frame, freq_mhz = facts[SENDER], facts[BYTES], number(facts, FREQ)
        for radio in RADIOS:
            if radio != sender:
                self._deliver(radio, frame, -50, freq_mhz)
        if frame[0] == 0x40:  # a probe request
            for bssid, ap in self.aps.items():
                if ap["freq_mhz"] == freq_mhz:
                    self._announce(sender, bssid, ap, frame[10:16])
        acknowledged = packed(FLAGS, number(facts, FLAGS) | 4), packed(SIGNAL, -50, "i")
        tries = attribute(TRIES, b"\0\x01" + b"\xff\0" * 3)
        cookie = attribute(COOKIE, facts[COOKIE])
        self._link.send(SENT, attribute(SENDER, sender), cookie, tries, *acknowledged)

    def _range(self, facts):
        results = []
        for kind, body in items(next(items(facts[REQUEST]))[1]):
            if kind != 5:
                continue
            peer = dict(items(body))
            bssid, channel = address_text(peer[1]), inside(peer, 2)
            ap = self.aps.get(bssid)
            status, ftm = 3, [packed(1, 1)]  # failed, for want of a response
            if ap and ap["hangs"]:
                return
            if ap and ap["range_m"] and ap["freq_mhz"] == number(channel, 38):
                self.widths_mhz[bssid] = WIDTHS_MHZ[number(channel, 159)]
                rtt_ps = round(self._random.choice(ap["range_m"]) * 2e12 / 299792458)
                rss_dbm = round(self._random.choice(ap["rss_dbm"]))
                status, ftm = 0, [packed(9, rss_dbm, "i"), packed(13, rtt_ps, "q")]
            time_ns = int(time.clock_gettime(7) * 1e9)
            response = nest(4, packed(2, status), packed(3, time_ns, "Q"), nest(1, nest(1, *ftm)))
            results.append(nest(len(results) + 1, attribute(1, peer[1]), response))
        sender = attribute(SENDER, facts[SENDER])
        self._link.send(REPORT_RANGING, sender, nest(RESULT, nest(5, *results)))
