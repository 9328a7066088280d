import errno

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.scan import FULL, PARTIAL, RANGING
from edge.sources.radio import Outage
from jetson.doctor import air_checks
from jetson.wifi.channel_plan import SEARCH_EVERY_S, site_addresses
from jetson.wifi.linux_radio import OFF_CHANNEL_SHARE, SLICE_CHANNELS
from tests.jetson.wifi.fake_card import USABLE_MHZ, FakeCard, address, site_aps


def started(aps, **options):
    card = FakeCard(aps, **options)
    return card, card.radio(aps).scans()


def of_kind(events, kind):
    return [event for event in events if not isinstance(event, Outage) and event.kind == kind]


def names(scan):
    return {reading.bssid for reading in scan.readings}


def ranged(scan):
    return {reading.bssid for reading in scan.readings if reading.range_m is not None}


def test_scans_keep_to_the_sites_channels_between_searches():
    card, events = started(site_aps(), initiator=None)
    card.air[address(99)] = 2412
    assert names(next(events)) == {ap.address for ap in site_aps()}
    assert set().union(*card.scanned) == USABLE_MHZ
    card.scanned.clear()
    scans = card.during(events, SEARCH_EVERY_S - 5)
    assert {scan.kind for scan in scans} == {FULL} and len(scans) >= SEARCH_EVERY_S - 6
    assert {tuple(freqs_mhz) for freqs_mhz in card.scanned} == {(2412, 2437, 5180)}
    card.during(events, 20)
    assert set().union(*card.scanned) == USABLE_MHZ and max(map(len, card.scanned)) == 6


@pytest.mark.parametrize("moved", [1, 6])
def test_aps_that_change_channel_are_found_again(moved):
    card, events = started(site_aps(), initiator=None)
    card.during(events, 30)
    card.air.update((address(at), 5320) for at in range(moved))
    assert len(next(events).readings) == 6 - moved
    last = card.during(events, 12)[-1]
    assert len(last.readings) == 6 and last.kind == FULL
    assert sum(reading.freq_mhz == 5320 for reading in last.readings) == moved


def test_channels_are_learned_when_the_bundle_has_none():
    card = FakeCard(site_aps(), None)
    scans = card.during(card.radio(site_aps(freqs_mhz=[None])).scans(), 5)
    assert all(scan.kind == FULL and len(scan.readings) == 6 for scan in scans)
    assert card.scanned[-1] == [2412, 2437, 5180]


def test_a_card_that_cannot_reach_a_site_channel_scans_partially():
    _, events = started(site_aps(freqs_mhz=[2412, 5745]))
    assert next(events).kind == PARTIAL


def test_a_sweep_too_slow_to_be_one_picture_is_partial():
    card = FakeCard(site_aps(), None, connected=True)
    card.channel_s = 0.5
    events = card.radio(site_aps(freqs_mhz=[None])).scans()
    card.air[address(2)] = 5320
    assert [next(events).kind for _ in range(2)] == [PARTIAL, FULL]


def test_bursts_come_at_5_hz_in_batches_and_scans_keep_coming():
    card, events = started(site_aps(7))
    seen = card.during(events, 60)
    bursts, scans = of_kind(seen, RANGING), of_kind(seen, FULL)
    assert len(bursts) > 4.5 * 60 and all(len(ranged(burst)) == 7 for burst in bursts)
    assert bursts[0].duration_s == pytest.approx(0.14)
    assert max(b.time_s - a.time_s for a, b in zip(scans, scans[1:])) < 4


def test_only_the_loudest_surveyed_responders_are_ranged_one_for_each_unit():
    aps = site_aps(14)
    aps[0], aps[2] = aps[0]._replace(ranging=False), aps[2]._replace(physical_ap=1)
    card, events = started(aps)
    card.rss_dbm = {address(at): -40.0 - at for at in range(14)}
    burst = card.during(events, 2)[-1]
    assert names(burst) == {address(at) for at in [1, *range(3, 12)]}


def test_a_burst_level_that_the_scan_contradicts_is_dropped():
    card, events = started(site_aps(1))
    card.rss_dbm[address(0)] = -30.0  # the bursts' -60 is this in half-dBm
    (reading,) = card.during(events, 2)[-1].readings
    assert (reading.range_m, reading.rss_dbm) == (5.0, None)


def test_a_failing_peer_is_reported_then_rested_and_comes_back():
    card, events = started(site_aps())
    card.mute = {address(0)}
    bursts = of_kind(card.during(events, 60), RANGING)
    assert names(bursts[0]) - ranged(bursts[0]) == card.mute
    assert sum(address(0) in names(burst) for burst in bursts) < 15
    card.mute = set()
    assert len(ranged(of_kind(card.during(events, 10), RANGING)[-1])) == 6


def test_a_peer_that_hangs_requests_does_not_silence_the_others():
    card, events = started(site_aps())
    card.hanging = {address(0)}
    bursts = of_kind(card.during(events, 60), RANGING)
    assert len(bursts) > 150 and all(len(ranged(burst)) == 5 for burst in bursts[1:])


def test_a_width_that_is_illegal_here_is_narrowed():
    card, events = started(site_aps())
    card.legal_mhz = 40
    assert len(ranged(card.during(events, 3)[-1])) == 6
    assert {peer.channel.width_mhz for peer in card.asked} == {20, 40}


@pytest.mark.parametrize("code", [errno.EBUSY, errno.EOPNOTSUPP, errno.EINVAL, errno.EIO])
def test_rssi_carries_on_while_ranging_fails(code):
    card, events = started(site_aps())
    card.range_error = code
    seen = card.during(events, 20)
    assert seen == of_kind(seen, FULL) and len(seen) >= 6
    card.range_error = None
    assert of_kind(card.during(events, 12), RANGING)


def test_a_survey_tries_every_ap_and_keeps_ranging_those_that_answer():
    card = FakeCard(site_aps(12))
    card.mute = {address(at) for at in range(10)}
    seen = card.during(card.radio(None).scans(), 30)
    assert all(len(scan.readings) == 12 for scan in of_kind(seen, FULL))
    assert set(card.scanned[-1]) == USABLE_MHZ
    assert names(of_kind(seen, RANGING)[-1]) == {address(10), address(11)}
    assert sum(peer.bssid in card.mute for peer in card.asked) == 10


def test_a_survey_scans_the_channels_with_aps_last():
    card = FakeCard(site_aps(), None)
    card.during(card.radio(None).scans(), 3)
    assert card.scanned[-1][-3:] == [5180, 2437, 2412]


@pytest.mark.parametrize("survey", [False, True])
def test_a_connection_keeps_its_share_of_every_two_seconds(survey):
    card = FakeCard(site_aps(10), connected=True)
    seen = card.during(card.radio(None if survey else site_aps(10)).scans(), 40)
    assert of_kind(seen, RANGING) and len(of_kind(seen, FULL)) > 6
    assert max(map(len, card.scanned)) <= SLICE_CHANNELS
    for start_s, _ in card.away:
        away_s = [span_s for at_s, span_s in card.away if start_s <= at_s < start_s + 2]
        assert sum(away_s[:-1]) <= 2 * OFF_CHANNEL_SHARE + 1e-6


@pytest.mark.parametrize(
    "code, words", [(errno.ENETDOWN, "is down"), (errno.ENODEV, "is gone"), (errno.EBUSY, "busy")]
)
def test_an_outage_is_explained_and_passes(code, words):
    card, events = started(site_aps())
    card.during(events, 5)
    card.scan_error = code
    seen = card.during(events, 30)
    assert all(words in outage for outage in seen) and len(seen) <= 101
    card.scan_error = None
    assert [next(events).kind for _ in range(2)] == [FULL, RANGING]


@given(st.lists(st.tuples(st.sampled_from([None, errno.EBUSY, errno.EIO]), st.integers(0, 63))))
def test_no_reading_comes_twice_or_from_a_stopped_ap(steps):
    aps = site_aps(ranging=False)
    card, events = started(aps, connected=True)
    times_s = {}
    for card.scan_error, mask in steps:
        card.air = {ap.address: ap.freq_mhz for at, ap in enumerate(aps) if mask >> at & 1}
        for scan in of_kind([next(events)], FULL):
            assert names(scan) == set(card.air)
            assert all(r.time_s > times_s.get(r.bssid, 0) for r in scan.readings)
            times_s.update((r.bssid, r.time_s) for r in scan.readings)


def test_closing_ends_the_scans():
    radio = FakeCard(site_aps()).radio(site_aps())
    events = radio.scans()
    assert next(events).kind == FULL
    radio.close()
    assert list(events) == []


def test_the_doctor_gives_a_remedy_for_a_wrong_site_and_for_mute_aps():
    card = FakeCard(site_aps(2))
    card.mute = set(card.air)
    scan, site, ranging = air_checks(card, site_addresses(site_aps()), card.clock)
    assert scan.remedy is None
    assert site.finding.startswith("2 of the bundle's 6") and "survey" in site.remedy
    assert ranging.finding.startswith("0 of 2") and "FTM responder" in ranging.remedy
