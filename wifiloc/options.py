"""The commands and their options."""

import argparse
from typing import Any, Callable

import wifiloc
from edge.bench import BenchPlan
from edge.bundle import FP32, PRECISIONS
from edge.errors import InputError
from edge.loop import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ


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


def _training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=_within(int, 0, 2**31), default=0, metavar="N", help="default: 0"
    )
    parser.add_argument(
        "--steps", type=_within(int, 1, 1e7), metavar="N", help="optimiser updates per network"
    )


def _inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", default="auto", metavar="NAME", help="default: auto")
    parser.add_argument("--precision", choices=PRECISIONS, default=FP32, help="default: fp32")


def _radio(parser: argparse.ArgumentParser) -> None:
    radios = ["auto", "nl80211", "pywifi", "scapy"]
    parser.add_argument("--radio", choices=radios, default="auto", help="default: auto")
    parser.add_argument("--interface", metavar="NAME", help="default: the most capable one")


def _loop(parser: argparse.ArgumentParser) -> None:
    _radio(parser)
    parser.add_argument(
        "--replay", metavar="LOG", help="play a scan log, pcap or pcapng instead of the radio"
    )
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
    sub.add_argument("--keep", metavar="FOLDER", help="leave the survey, walk and bundle here")

    sub = command("train", "workstation", "train on a survey; write a bundle", _scale, _training)
    sub.add_argument("surveys", nargs="+", metavar="SURVEY", help="scan logs or survey tables")
    sub.add_argument("--aps", metavar="FILE", help="AP positions (default: estimated)")
    sub.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="AP[,AP...]",
        help="APs to leave out, by name or address; * matches anything; may be repeated",
    )
    _output(sub, "SITE", "the bundle to write")

    sub = command("evaluate", "workstation", "score a bundle", _site, _scale, _inference, _json)
    sub.add_argument("tests", nargs="+", metavar="TEST", help="labelled scans")
    sub.add_argument("--no-ranges", action="store_true", help="as a device that cannot range")
    sub.add_argument("--network-only", action="store_true", help="without the radio maps' help")

    sub = command("convert", "workstation", "rewrite surveys as one plain scan log", _scale)
    sub.add_argument("surveys", nargs="+", metavar="SURVEY", help="scan logs or survey tables")
    _output(sub, "LOG", "the scan log to write")

    sub = command("export", "workstation", "add quantized graphs for a target", _site)
    sub.add_argument("--target", choices=["jetson", "android"], required=True)
    _output(sub, "SITE2", "the bundle to write; it may be SITE itself")

    sub = command("bench", "device", "check latency here", _site, _loop, _inference, _json)
    sub.add_argument(
        "--seconds",
        type=_within(float, 0.1, 1e6),
        default=BenchPlan().duration_s,
        metavar="S",
        help="how long the loop runs (default: %(default)g)",
    )

    command("info", "device", "describe a bundle", _site, _json)

    sub = command("locate", "device", "print one JSON fix per tick", _site, _loop, _inference)
    sub.add_argument("--fast", action="store_true", help="replay on a virtual clock")
    return parser
