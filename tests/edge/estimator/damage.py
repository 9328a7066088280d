"""What the field does to a recorded walk."""

import numpy as np

from edge.scan import retimed
from tests.support import follow, new_localizer


def each_reading(scans, change):
    """A reading that is changed to None is dropped."""
    return [
        scan._replace(readings=list(filter(None, map(change, scan.readings)))) for scan in scans
    ]


def misread(scans, range_m, rss_db=0.0, only=None):
    def shifted(r):
        if only not in (None, r.bssid):
            return r
        return r._replace(range_m=r.range_m and r.range_m + range_m, rss_dbm=r.rss_dbm + rss_db)

    return each_reading(scans, shifted)


def by_rss(scans, rss_db=0.0):
    return each_reading(scans, lambda r: r._replace(range_m=None, rss_dbm=r.rss_dbm + rss_db))


def swapped(scans, one, other):
    names = {one: other, other: one}
    return each_reading(scans, lambda r: r._replace(bssid=names.get(r.bssid, r.bssid)))


def paced(scans, interval_s=0.2, start_s=0.0):
    return [retimed(scan, round(start_s + interval_s * at, 3)) for at, scan in enumerate(scans)]


def laps(walk, count=1):
    """There and back."""
    return paced((walk + walk[-2:0:-1]) * count)


def standing(walk, at, count, interval_s=0.2):
    """Neighbouring scans in turn, since the same ranges twice would be cached ones."""
    return paced([walk[at + n % 2] for n in range(count)], interval_s)


def apart_m(fixes, others):
    return np.array([np.hypot(a.x_m - b.x_m, a.y_m - b.y_m) for a, b in zip(fixes, others)])


def errors_m(fixes, true_m):
    """The truths are complex."""
    return np.array([abs(complex(fix.x_m, fix.y_m) - m) for fix, m in zip(fixes, true_m)])


def ok_share(fixes):
    return np.mean([fix.status == "ok" for fix in fixes])


def fresh_fixes(bundle, scans, **options):
    return follow(new_localizer(bundle, **options), scans)
