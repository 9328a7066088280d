"""Declares the commands and their options."""

import argparse
from typing import Any, Callable, List, NamedTuple, Sequence

import wifiloc
from edge.errors import InputError
from edge.inference.selection import PRECISION_CHOICES
from edge.logs.chosen import ChosenColumns, parse_chosen
from edge.logs.writer import checked_label
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ
from edge.survey.labelling import DEFAULT_SCANS_PER_POINT
from edge.tools.bench_verdict import MIN_TICKS

_Argument = Callable[[Any], object]  # adds an argument to a parser, or to a group


class _Command(NamedTuple):
    """A command, which runs the function `name` of `wifiloc.commands.<module>`."""

    name: str
    module: str
    summary: str
    arguments: List[_Argument]


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the usage text."""

    def error(self, message: str) -> Any:
        raise InputError(f"{message} (see {self.prog} --help)")


class _MergeColumns(argparse.Action):
    """Lets a second --columns add to the first."""

    def __call__(self, parser: Any, options: Any, chosen: Any, flag: Any = None) -> None:
        options.columns = ChosenColumns({**(options.columns or {}), **chosen})


def _argument(names: str, metavar: Any, text: str, **settings: Any) -> _Argument:
    if settings.get("default") not in (None, []):
        text += " (default: %(default)s)"
    return lambda parser: parser.add_argument(
        *names.split(), metavar=metavar, help=text, **settings
    )


def _flag(name: str, text: str) -> _Argument:
    return lambda parser: parser.add_argument(name, action="store_true", help=text)


def _output(metavar: str, text: str) -> _Argument:
    return _argument("-o --output", metavar, text, required=True)


def _optional_files(name: str, metavar: str, text: str) -> _Argument:
    """Like nargs="*", but that would allow no option between SITE and these files."""

    def add(parser: argparse.ArgumentParser) -> None:
        files = parser.add_argument(name, nargs="+", metavar=metavar, help=text, default=[])
        files.required = False

    return add


def _one_of(*arguments: _Argument, required: bool = False) -> _Argument:
    def add(parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group(required=required)
        for argument in arguments:
            argument(group)

    return add


def _choice(name: str, text: str, choices: Sequence[str], **settings: Any) -> _Argument:
    return _argument(name, None, text, choices=choices, **settings)


def _number(
    name: str, metavar: Any, text: str, low: float, high: float, kind: type = float, **settings: Any
) -> _Argument:
    def number(word: str) -> float:
        value: float = kind(word)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{word} is not between {low:g} and {high:g}")
        return value

    return _argument(name, metavar, text, type=number, **settings)


_SITE = _argument("site", "SITE", "a .wifiloc bundle")
_FIELD_LOGS = _argument("logs", "LOG", "scan logs, such as those of locate --record", nargs="+")
_JSON = _flag("--json", "print the result as one JSON object")
_REPORT = _argument("--report", "FILE.html", "also write a report, as one web page")
_PROFILE = _argument("--profile", "FILE", "the device's offsets, as written by calibrate")
_REPLAY = _argument("--replay", "LOG", "play a recording instead of using the radio")
_FAST = _flag("--fast", "with --replay, do not wait between scans")
_INTERFACE = _argument("--interface", "NAME", "the Wi-Fi interface (default: the most capable)")
_RADIO = _choice("--radio", "how to scan", ["auto", "nl80211", "pywifi", "scapy"], default="auto")
_SCALE = _number("--scale", "M", "metres per unit of the files' x and y", 1e-4, 1e3, default=1.0)
_COLUMNS = _argument(
    "--columns",
    "NAME=COLUMN:UNIT,...",
    "say which column of a table holds what, by header or number, as in x=East,y=2,time=Uptime:ms "
    "or lat=A,lon=B; NAME= alone says that no column holds it",
    type=parse_chosen,
    action=_MergeColumns,
)
_TARGET = _number(
    "--target-m",
    "M",
    "say whether 95%% of the fixes are on the right floor and within this distance",
    0.01,
    1e4,
)
_TRAINING = [
    _number("--seed", "N", "the random seed", 0, 2**31, int, default=0),
    _number("--steps", "N", "training steps for each network", 1, 1e7, int),
]
_INFERENCE = [
    _argument("--backend", "NAME", "runs the networks: onnxruntime or tensorrt", default="auto"),
    _choice("--precision", "the networks' number format", PRECISION_CHOICES, default="auto"),
]
_LOOP = [
    _RADIO,
    _INTERFACE,
    _REPLAY,
    _number("--rate", "HZ", "fixes a second", 0.01, 1000, default=DEFAULT_RATE_HZ),
    _number(
        "--budget-ms",
        "MS",
        "the time allowed from a scheduled tick to its fix",
        1e-3,
        1e6,
        default=DEFAULT_BUDGET_MS,
    ),
    *_INFERENCE,
]
_LOCATING = [
    _SITE,
    *_LOOP,
    _FAST,
    _PROFILE,
    _argument("--save-profile", "FILE", "at the end, write the device's learned offsets"),
    _argument("--odometry", "-", "read odometry as JSON lines from standard input", choices=["-"]),
    _argument(
        "--hints",
        "-",
        "read known poses as JSON lines from standard input; --odometry accepts them too",
        choices=["-"],
    ),
    _argument("--resume", "FILE", "save the last pose and the offsets here, and start from them"),
    _argument("--record", "LOG", "add the scans and any motion to this scan log"),
    _number(
        "--record-limit-mb",
        "MB",
        "record to numbered pieces beside LOG, and delete the oldest to stay within this size",
        0.1,
        1e6,
    ),
    _number(
        "--record-parked-s",
        "S",
        "while the device stands still, record only one scan in this many seconds",
        1,
        1e6,
    ),
]
_PAGE = [
    _number("--port", "N", "the page's port; 0 picks one", 0, 65535, int, default=8737),
    _argument(
        "--host",
        "ADDRESS",
        "where the page listens; for a phone give 0.0.0.0, and the link will hold a secret token",
        default="127.0.0.1",
    ),
]

_DEMO = [
    *_TRAINING,
    _argument("-o --output", "FOLDER", "where to write the files", default="wifiloc-demo"),
]
_DOCTOR = [_argument("site", "SITE", "a bundle to check as well", nargs="?"), _INTERFACE, _JSON]
_SURVEY = [
    _output("LOG", "the scan log to create or add to"),
    _one_of(
        _argument("--plans", "FILE", "survey in a browser, on these plans; created if missing"),
        _flag("--poses", "label the scans with a robot's poses, as JSON lines on standard input"),
        _number("--at", ("X", "Y"), "record only this point, in metres", -1e9, 1e9, nargs=2),
    ),
    _argument("--floor", "NAME", "the floor, where none is given", type=checked_label),
    _argument("--building", "NAME", "the building, where none is given", type=checked_label),
    _argument("--device", "NAME", "the device's name in the log (default: this computer's)"),
    _number(
        "--scans",
        "N",
        "how many scans to record at each point",
        1,
        1e5,
        int,
        default=DEFAULT_SCANS_PER_POINT,
    ),
    _RADIO,
    _INTERFACE,
    _REPLAY,
    _FAST,
    *_PAGE,
]
_TRAIN = [
    _optional_files("surveys", "SURVEY", "scan logs or survey tables; optional with --aps"),
    _output("SITE", "the bundle to write"),
    _argument("--plans", "FILE", "floor plans, areas and control points, as JSON"),
    _argument(
        "--aps", "FILE", "the APs' positions (default: estimated); APs that range need no survey"
    ),
    _number(
        "--ok-within-m",
        "M",
        "the accuracy that the status `ok` promises (default: 3 with ranges, otherwise 10)",
        0.1,
        1000,
    ),
    _argument(
        "--exclude",
        "AP[,AP...]",
        "APs to leave out, by name or address; * matches anything; may be repeated",
        action="append",
        default=[],
    ),
    _SCALE,
    _COLUMNS,
    *_TRAINING,
    _REPORT,
    _TARGET,
]
_EVALUATE = [
    _SITE,
    _argument("tests", "TEST", "scan logs or survey tables, with labels", nargs="+"),
    _SCALE,
    _COLUMNS,
    *_INFERENCE,
    _PROFILE,
    _JSON,
    _REPORT,
    _TARGET,
    _flag("--no-ranges", "ignore the ranges, to score a device that cannot range"),
    _flag("--no-motion", "ignore the motion, to score Wi-Fi alone"),
    _flag("--network-only", "score the neural networks without the radio maps"),
]
_CONVERT = [
    _argument("surveys", "SURVEY", "scan logs or survey tables", nargs="+"),
    _output("LOG", "the scan log to write"),
    _SCALE,
    _COLUMNS,
]
_EXPORT = [
    _SITE,
    _choice(
        "--target", "FP16 for jetson, or INT8 for android", ["jetson", "android"], required=True
    ),
    _output("SITE2", "the bundle to write; it may be SITE itself"),
]
_LOCATE = [
    *_LOCATING,
    _flag("--json", "print JSON lines even on a terminal"),
    _flag("--changes", "print only lasting changes of status or floor, and changes of zone"),
]
_TRACK = [
    _SITE,
    _FIELD_LOGS,
    _output("FILE", "the track to write: a .csv or a .geojson"),
    *_INFERENCE,
    _PROFILE,
]
_BENCH = [
    _one_of(
        _argument("site", "SITE", "a .wifiloc bundle", nargs="?"),
        _argument("--compare", ("A.json", "B.json"), "compare two results of --json", nargs=2),
        required=True,
    ),
    *_LOOP,
    _number(
        "--seconds",
        "S",
        f"how long the loop runs (default: until {MIN_TICKS} ticks have made fixes)",
        0.1,
        1e6,
    ),
    _JSON,
    _REPORT,
    _argument("--trace", "FILE", "write each tick's stages as a trace that Perfetto opens"),
]
_CALIBRATE = [
    _SITE,
    _argument("log", "LOG", "this device's scan log from a few known places"),
    _output("PROFILE", "the profile to write, for locate --profile"),
    _SCALE,
]
_CHECK = [_SITE, _FIELD_LOGS, *_INFERENCE, _JSON, _REPORT]
_UPDATE = [
    _SITE,
    _optional_files("logs", "LOG", "scan logs, with or without labels"),
    _output("SITE2", "the bundle to write; nothing is written if it scores worse than SITE"),
    _argument(
        "--drop-floor",
        "FLOOR",
        "remove a floor, given as FLOOR or BUILDING/FLOOR; may be repeated",
        action="append",
        default=[],
    ),
    _argument("--aps", "FILE", "new APs' positions (default: estimated)"),
    _argument("--plans", "FILE", "plans for new floors, or in place of old ones"),
    _SCALE,
    _COLUMNS,
    *_TRAINING,
    _JSON,
]

_COMMANDS = [
    _Command("demo", "demo", "simulate a site, train on it, and follow a walk", _DEMO),
    _Command("doctor", "field", "check this device's Wi-Fi, permissions and backends", _DOCTOR),
    _Command("survey", "field", "record Wi-Fi scans at places that you tap or type", _SURVEY),
    _Command("train", "workstation", "make a site's bundle from its survey", _TRAIN),
    _Command("evaluate", "workstation", "score a bundle on labelled scans", _EVALUATE),
    _Command("convert", "workstation", "rewrite surveys as one plain scan log", _CONVERT),
    _Command("export", "workstation", "add lower-precision networks to a bundle", _EXPORT),
    _Command("info", "field", "describe a bundle", [_SITE, _JSON]),
    _Command("locate", "device", "print this device's position, continuously", _LOCATE),
    _Command("view", "view", "show this device's position on a live map", [*_LOCATING, *_PAGE]),
    _Command("track", "track", "work out the path of each recorded run, with hindsight", _TRACK),
    _Command("bench", "bench", "check that this device gives its fixes on time", _BENCH),
    _Command("calibrate", "field", "measure this device's level and range offsets", _CALIBRATE),
    _Command("check", "field", "find APs that have changed, from devices' logs", _CHECK),
    _Command("update", "workstation", "mend or extend a bundle from logs", _UPDATE),
]


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="wifiloc", description="Wi-Fi indoor localization on the device.")
    parser.add_argument("--version", action="version", version=wifiloc.__version__)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    subparsers.required = True  # Python 3.6 takes no such keyword
    for command in _COMMANDS:
        sub = subparsers.add_parser(command.name, help=command.summary, description=command.summary)
        sub.set_defaults(module=command.module)
        for argument in command.arguments:
            argument(sub)
    return parser
