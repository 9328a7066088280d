"""Every block of the manual is run or accounted for, and every command in it is a real one."""

import collections
import importlib.util
import re
import shlex

import pytest

from edge.errors import InputError
from edge.fix import Fix
from jetson.ros.pose_lines import pose_parser
from jetson.ros.settings import SETTINGS
from tests.docs import test_examples
from tests.docs.pages import PAGES, blocks, find, inline
from tests.trained import ROOT
from wifiloc.options import build_parser

ANDROID, JETSON, KOTLIN, PYTHON, RADIOS, ROS = (
    f"docs/{name}.md" for name in ("android", "jetson", "kotlin", "python", "linux-radios", "ros")
)
# A row is a test or a reason, a page, and a phrase from each block that it accounts for.
RUN_FROM_THE_PAGE = [
    ("test_a_real_room_from_end_to_end", "README.md", "office_train.csv"),
    ("test_the_examples_run", "README.md", "import wifiloc"),
    ("test_the_examples_run", PYTHON, "import wifiloc", "# a sweep", "odometry=", "set_pose"),
    ("test_the_examples_run", PYTHON, "backend=", "InputError"),
    ("test_the_documented_example_runs_on_the_phones_python", ANDROID, "Bridge("),
    (
        "test_a_broker_delivers_a_replays_fixes_through_its_own_troubles",
        JETSON,
        "--will-topic",
        "[Service]",
    ),
    (
        "test_the_jetson_pages_install_ends_in_a_fix_on_ubuntu_1804s_packaging",
        JETSON,
        *("make wheel", "apt-get", "sudo /opt/wifiloc/.venv/bin/python"),
    ),
]
# These run the same programs, with their own files, ports and patience.
RUN_ALIKE = [
    ("test_ros2_runs_at_boot_as_the_drop_in_says", ROS, "ros2.conf"),
    ("test_the_demo", "README.md", "make demo"),
    ("test_another_address_needs_the_token_in_the_link", "docs/live-map.md", "--host"),
    ("test_the_app_runs_from_a_replay", ANDROID, "android_bridge.app"),
    ("test_ros2_launch_file_and_defaults_name_what_is_installed", ROS, "colcon build"),
    ("test_ros2_piped_fixes_are_stamped_in_simulated_time", ROS, "wifiloc_ros node"),
    ("test_ros2_poses_for_a_survey_are_the_antennas_on_the_boot_clock", ROS, "wifiloc_ros poses"),
    ("test_odometry_goes_to_the_nodes_own_localizer_and_the_service_seeds_amcl", ROS, "--site"),
    ("test_a_replayed_walk_reaches_a_subscriber", ROS, "--floors"),
    ("test_the_robots_poses_come_on_the_boot_clock", ROS, "jetson.ros.poses"),
]
NOT_RUN = [
    ("is a diagram", "docs/architecture.md", "calibration/ -->"),
    ("is an equation", "docs/architecture.md", "x += g u", "mean_k(x) =", "odds of a jump"),
    ("needs a second computer", "docs/live-map.md", "ssh -L"),
    ("needs Android's SDK and a phone", ANDROID, "buildozer android"),
    ("needs Android's SDK", KOTLIN, "buildozer --profile", "minSdk", "Locator.start"),
    ("changes the system, and needs systemd", JETSON, "useradd"),
    ("changes the system, and needs systemd", RADIOS, "netdev.conf"),
    ("changes the system, and needs systemd", ROS, "ros.conf"),
    ("needs a Wi-Fi card", RADIOS, "type monitor"),
    ("needs the ros2 command", ROS, "ros2 launch", "ros2 param"),
    ("needs robot_localization", ROS, "rosparam load"),
]

PARSER = build_parser()
(_SUBPARSERS,) = (action for action in PARSER._actions if action.dest == "command")
COMMANDS = _SUBPARSERS.choices
NODE_OPTIONS = {"--" + name.replace("_", "-") for name, _, _ in SETTINGS}
POSE_PARSER = pose_parser("poses", None)
OTHER_OPTIONS = {"--topic", "--system-site-packages", "--hook", "--permission"}


def options_of(parser):
    return {option for action in parser._actions for option in action.option_strings}


def named_options(words):
    return {word.split("=")[0] for word in words if word.startswith("--")}


def spans(page):
    return [part.content for part in inline(page, "code_inline")]


def shell_lines(page):
    """Each command of the page's scripts, and each span of code in its text."""
    scripts = "".join(block.text for block in blocks(page) if block.language == "sh")
    return [re.sub(" +#.*", "", line) for line in re.split(r"\n| \| | && ", scripts)] + spans(page)


def mistake(line):
    """What the real parser says of a `wifiloc` command. Text may also cite a part of one."""
    line = re.sub(r"^(sudo )?(\S*/bin/)?", "", line.strip())
    line = re.sub(r"^python3? \S*run_localizer.py", "wifiloc locate", line)
    first, *words = line.split() or [""]
    if first == "wifiloc" and words and words[0] != "COMMAND":
        if len(words) == 1:
            return None if words[0] in COMMANDS else "no such command"
        try:
            PARSER.parse_args(shlex.split(line)[1:])
        except InputError as error:
            return str(error)
        return None
    if first in COMMANDS:
        known = options_of(COMMANDS[first])
    elif "jetson.ros.node" in words:
        known = NODE_OPTIONS
    elif "jetson.ros.poses" in words or words[:3] == ["run", "wifiloc_ros", "poses"]:
        known = options_of(POSE_PARSER)
    elif first.startswith("--"):
        known = NODE_OPTIONS.union(
            OTHER_OPTIONS, *map(options_of, [POSE_PARSER, *COMMANDS.values()])
        )
    else:
        return None
    unknown = named_options([first, *words]) - known
    return f"no such option: {unknown}" if unknown else None


def test_every_block_is_run_or_listed_once():
    named = [pair for test in vars(test_examples).values() for pair in getattr(test, "runs", [])]
    for _, page, *phrases in RUN_FROM_THE_PAGE + RUN_ALIKE + NOT_RUN:
        named += [(page, phrase) for phrase in phrases]
    counts = collections.Counter(find(*pair) for pair in named)
    written = [block for page in PAGES for block in blocks(page)]
    # The benchmarks write their output into these pages as blocks with no language.
    generated = "README.md", "docs/results.md"
    written = [block for block in written if block.language or block.page not in generated]
    assert [block for block in written if counts[block] != 1] == []


def test_the_tests_that_are_named_exist():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [row[0] for row in RUN_FROM_THE_PAGE + RUN_ALIKE if f"def {row[0]}(" not in source] == []


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_are_real(page):
    assert {line: mistake(line) for line in shell_lines(page) if mistake(line)} == {}


@pytest.mark.parametrize(
    "line",
    [
        "wifiloc trian",
        "wifiloc train survey.csv",
        "sudo .venv/bin/wifiloc locate SITE --precision fp8",
        "sudo .venv/bin/python jetson/run_localizer.py SITE --quick",
        "check --target-m",
        "python -m jetson.ros.node --floor-file floors.json",
        "--no-such-option",
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    assert mistake(line)


@pytest.mark.parametrize("page", PAGES)
def test_make_targets_modules_and_source_files_exist(page):
    text, makefile = "\n".join(shell_lines(page)), (ROOT / "Makefile").read_text()
    for target in re.findall(r"^make ([\w-]+)$", text, re.MULTILINE):
        assert f"\n{target}:" in makefile
    for module in re.findall(r"python3? -m ([\w.]+)", text):
        assert importlib.util.find_spec(module), module
    folders = "android_bridge|calibration|edge|export|jetson|ros2|tests"
    for path in re.findall(rf"(?:^| |/opt/wifiloc/)((?:{folders})/[\w./-]*)", text, re.MULTILINE):
        assert (ROOT / path).exists(), path


def test_the_manual_names_every_command_option_and_field():
    assert set(COMMANDS) <= set(spans("docs/commands.md"))
    assert set(Fix._fields) <= set(spans("docs/formats.md"))
    pages = [page for page in PAGES if page != "CHANGELOG.md"]
    named = named_options(" ".join(line for page in pages for line in shell_lines(page)).split())
    options = named_options(set().union(*map(options_of, COMMANDS.values())))
    assert options - named == {"--output"}  # always written as -o
