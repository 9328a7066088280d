"""A device's offsets from the survey's, and their JSON file."""

import json
import zlib
from typing import NamedTuple

from edge.errors import InputError
from edge.files import open_text, replacing

FORMAT_VERSION = 1


class Profile(NamedTuple):
    """The offsets that are subtracted from this device's readings."""

    range_offset_m: float = 0.0
    rss_offset_db: float = 0.0


_LIMITS = Profile(range_offset_m=30.0, rss_offset_db=40.0)
_MAX_CHARACTERS = 65536


def check_profile(profile: Profile, source: str) -> Profile:
    for name, value, limit in zip(Profile._fields, profile, _LIMITS):
        if type(value) not in (int, float) or not abs(value) <= limit:
            raise InputError(
                f"{source}: {name} is {value!r:.20}; expected a number, -{limit:g} to {limit:g}"
            )
    return profile


def save_profile(profile: Profile, path: str) -> None:
    with replacing(path) as stream:
        fields = dict(profile._asdict(), format_version=FORMAT_VERSION)
        stream.write(json.dumps(fields, indent=1).encode() + b"\n")


def load_profile(path: str) -> Profile:
    try:
        with open_text(path) as stream:
            text = stream.read(_MAX_CHARACTERS + 1)
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it is over the limit of {_MAX_CHARACTERS:,} characters")
        fields = json.loads(text)
        if type(fields["format_version"]) is not int:
            raise ValueError("its format_version is not a whole number")
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: its format is newer than this wifiloc reads; upgrade wifiloc"
            )
        return check_profile(Profile(*(fields[name] for name in Profile._fields)), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except KeyError as error:
        raise InputError(f"{path}: not a device profile: it has no {error}") from None
    except (TypeError, ValueError, RecursionError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a device profile ({error})") from None
