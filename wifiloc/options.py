"""The commands and their options."""

import argparse
from typing import Any, Callable

import wifiloc
from edge.errors import InputError
from edge.inference.selection import PRECISION_CHOICES
from edge.logs.chosen import Chosen, parse_chosen
from edge.logs.writer import checked_label
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ
from edge.survey.labelling import DEFAULT_SCANS_PER_POINT
from edge.tools.bench_verdict import MIN_TICKS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise InputError(f"{message} (see {self.prog} --help)")


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low:g} and {high:g}")
        return value

    return number


def _site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", help="a .wifiloc bundle")


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _output(parser: argparse.ArgumentParser, name: str, text: str) -> None:
    parser.add_argument("-o", "--output", metavar=name, required=True, help=text)


def _scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scale",
        type=_within(float, 1e-4, 1e3),
        default=1.0,
        metavar="M",
        help="metres per unit of the files' coordinates (default: 1)",
    )


class _Merge(argparse.Action):
    """A second --columns adds to the first."""

    def __call__(self, parser: Any, options: Any, chosen: Any, flag: Any = None) -> None:
        options.columns = Chosen({**(options.columns or {}), **chosen})


def _columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        type=parse_chosen,
        action=_Merge,
        metavar="NAME=COLUMN:UNIT,...",
        help="columns by header or number, as in x=East,y=2,time=Uptime:ms or lat=A,lon=B; "
        "NAME= uses none",
    )


def _training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=_within(int, 0, 2**31), default=0, metavar="N", help="default: 0"
    )
    parser.add_argument(
        "--steps", type=_within(int, 1, 1e7), metavar="N", help="optimiser updates per network"
    )


def _inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", default="auto", metavar="NAME", help="default: auto")
    parser.add_argument(
        "--precision", choices=PRECISION_CHOICES, default="auto", help="default: auto"
    )


def _radio(parser: argparse.ArgumentParser) -> None:
    radios = ["auto", "nl80211", "pywifi", "scapy"]
    parser.add_argument("--radio", choices=radios, default="auto", help="default: auto")
    _interface(parser)


def _interface(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--interface", metavar="NAME", help="default: the most capable one")


def _fast(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fast", action="store_true", help="replay on a virtual clock")


def _profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="FILE", help="this device's offsets, from calibrate")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write maps and tables to a page")


def _target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target-m",
        type=_within(float, 0.01, 1e4),
        metavar="M",
        help="say whether 95%% of the fixes are on the right floor and within this distance",
    )


def _replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replay", metavar="LOG", help="play a recording instead of the radio")


def _loop(parser: argparse.ArgumentParser) -> None:
    _radio(parser)
    _replay(parser)
    parser.add_argument(
        "--rate",
        type=_within(float, 0.01, 1000),
        default=DEFAULT_RATE_HZ,
        metavar="HZ",
        help="ticks per second (default: %(default)g)",
    )
    parser.add_argument(
        "--budget-ms",
        type=_within(float, 1e-3, 1e6),
        default=DEFAULT_BUDGET_MS,
        metavar="MS",
        help="time allowed from a scheduled tick to its fix (default: %(default)g)",
    )


def _locating(parser: argparse.ArgumentParser) -> None:
    _site(parser)
    _loop(parser)
    _inference(parser)
    _fast(parser)
    _profile(parser)
    parser.add_argument(
        "--odometry",
        choices=["-"],
        metavar="-",
        help="read a robot's poses, as JSON lines, from standard input",
    )
    parser.add_argument(
        "--hints",
        choices=["-"],
        metavar="-",
        help="read known poses, as JSON lines, from standard input; --odometry reads them too",
    )
    parser.add_argument(
        "--resume", metavar="FILE", help="keep the last pose and the offsets here, and start there"
    )
    parser.add_argument(
        "--record", metavar="LOG", help="add the scans and any motion to this scan log"
    )
    parser.add_argument(
        "--record-limit-mb",
        type=_within(float, 0.1, 1e6),
        metavar="MB",
        help="record to numbered pieces beside LOG, and delete the oldest to stay within this size",
    )
    parser.add_argument(
        "--record-parked-s",
        type=_within(float, 1, 1e6),
        metavar="S",
        help="while the device stands still, record a scan only this often",
    )
    parser.add_argument(
        "--save-profile", metavar="FILE", help="at the end, write the offsets that it has learned"
    )


def _page(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=_within(int, 0, 65535),
        default=8737,
        metavar="N",
        help="for the page; 0 takes any free one (default: %(default)s)",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="this device's address, to open the page from another; the link then holds a secret",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="wifiloc", description="Wi-Fi indoor localization on the device.")
    parser.add_argument("--version", action="version", version=wifiloc.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    def command(name: str, side: str, text: str, *groups: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text)
        sub.set_defaults(side=side)
        for group in groups:
            group(sub)
        return sub

    sub = command("demo", "workstation", "simulate a site, train, and follow a walk", _training)
    sub.add_argument(
        "-o",
        "--output",
        default="wifiloc-demo",
        metavar="FOLDER",
        help="for the survey, walk, bundle and report (default: %(default)s)",
    )

    sub = command("survey", "field", "record a survey from the radio", _radio, _replay, _fast)
    _output(sub, "LOG", "the scan log to create or add to")
    way = sub.add_mutually_exclusive_group()
    way.add_argument(
        "--at",
        nargs=2,
        type=_within(float, -1e9, 1e9),
        metavar=("X", "Y"),
        help="record this one point, in metres (default: read points from standard input)",
    )
    way.add_argument("--poses", action="store_true", help="follow JSON poses on standard input")
    way.add_argument(
        "--plans", metavar="FILE", help="serve a page to survey on these plans; created if missing"
    )
    _page(sub)
    for name in "floor", "building":
        sub.add_argument(f"--{name}", type=checked_label, metavar="NAME")
    sub.add_argument("--device", metavar="NAME", help="default: this computer's name")
    sub.add_argument(
        "--scans",
        type=_within(int, 1, 1e5),
        default=DEFAULT_SCANS_PER_POINT,
        metavar="N",
        help="fresh scans at each point (default: %(default)s)",
    )

    sub = command("calibrate", "field", "fit this device's offsets", _site, _scale)
    sub.add_argument("log", metavar="LOG", help="a scan log from a few known places")
    _output(sub, "PROFILE", "the profile to write, for locate --profile")

    sub = command("check", "field", "judge a site by its logs", _site, _inference, _json, _report)
    sub.add_argument("logs", nargs="+", metavar="LOG", help="scan logs, as from locate --record")

    sub = command("track", "track", "write each run's best path", _site, _inference, _profile)
    sub.add_argument("logs", nargs="+", metavar="LOG", help="scan logs, as from locate --record")
    _output(sub, "FILE", "the track to write: a .csv or a .geojson")

    sub = command("doctor", "field", "say what this device can do", _interface, _json)
    sub.add_argument("site", nargs="?", metavar="SITE", help="a bundle to check against")

    sub = command("train", "workstation", "train on a survey; write a bundle", _scale, _training)
    _columns(sub)
    surveys = sub.add_argument(
        "surveys", nargs="+", metavar="SURVEY", help="scan logs or survey tables; none with --aps"
    )
    surveys.required, surveys.default = False, []
    sub.add_argument(
        "--aps",
        metavar="FILE",
        help="AP positions (default: estimated); enough alone if they range",
    )
    sub.add_argument(
        "--plans", metavar="FILE", help="floor plans, areas and control points, as JSON"
    )
    sub.add_argument(
        "--ok-within-m",
        type=_within(float, 0.1, 1000),
        metavar="M",
        help="the distance that `ok` promises (default: 3 with ranges, otherwise 10)",
    )
    sub.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="AP[,AP...]",
        help="APs to leave out, by name or address; * matches anything; may be repeated",
    )
    _report(sub)
    _target(sub)
    _output(sub, "SITE", "the bundle to write")

    sub = command(
        "update", "workstation", "mend or extend a bundle from logs", _site, _scale, _json
    )
    logs = sub.add_argument(
        "logs", nargs="+", metavar="LOG", help="scan logs, with or without labels"
    )
    logs.required, logs.default = False, []  # with nargs="*", no option could come before them
    sub.add_argument(
        "--drop-floor",
        action="append",
        default=[],
        metavar="FLOOR",
        help="remove a floor, given as FLOOR or BUILDING/FLOOR; may be repeated",
    )
    sub.add_argument("--aps", metavar="FILE", help="new APs' positions (default: estimated)")
    sub.add_argument(
        "--plans", metavar="FILE", help="plans for new floors, or in place of old ones"
    )
    _columns(sub)
    _training(sub)
    _output(sub, "SITE2", "the bundle to write, unless it is worse")

    sub = command("evaluate", "workstation", "score a bundle", _site, _scale, _inference, _json)
    sub.add_argument("tests", nargs="+", metavar="TEST", help="labelled scans")
    _columns(sub)
    _profile(sub)
    _report(sub)
    _target(sub)
    sub.add_argument("--no-ranges", action="store_true", help="as a device that cannot range")
    sub.add_argument("--no-motion", action="store_true", help="with Wi-Fi alone")
    sub.add_argument("--network-only", action="store_true", help="without the radio maps' help")

    sub = command(
        "convert", "workstation", "rewrite surveys as one plain scan log", _scale, _columns
    )
    sub.add_argument("surveys", nargs="+", metavar="SURVEY", help="scan logs or survey tables")
    _output(sub, "LOG", "the scan log to write")

    sub = command("export", "workstation", "add quantized graphs for a target", _site)
    sub.add_argument("--target", choices=["jetson", "android"], required=True)
    _output(sub, "SITE2", "the bundle to write; it may be SITE itself")

    sub = command("bench", "bench", "check latency here", _loop, _inference, _json)
    subject = sub.add_mutually_exclusive_group(required=True)
    subject.add_argument("site", nargs="?", metavar="SITE", help="a .wifiloc bundle")
    subject.add_argument(
        "--compare",
        nargs=2,
        metavar=("A.json", "B.json"),
        help="show two records that --json printed, side by side",
    )
    sub.add_argument(
        "--seconds",
        type=_within(float, 0.1, 1e6),
        metavar="S",
        help=f"how long the loop runs (default: until {MIN_TICKS} ticks have made fixes)",
    )
    sub.add_argument("--trace", metavar="FILE", help="write each tick's stages, for Perfetto")
    sub.add_argument("--report", metavar="FILE.html", help="write the record as one page")

    command("info", "device", "describe a bundle", _site, _json)

    sub = command("locate", "device", "print one JSON fix per tick", _locating)
    sub.add_argument("--json", action="store_true", help="print JSON lines on a terminal too")
    sub.add_argument(
        "--changes",
        action="store_true",
        help="print only lasting changes of status or floor, and each zone entered or left",
    )

    command("view", "view", "serve a live map of the fixes", _locating, _page)
    return parser
