"""The stand-ins against Android's published API, and their sharp edges."""

import re
import subprocess

import pytest

from android_bridge import sensors
from android_bridge.app import system
from android_bridge.phone import MIN_API, java_class
from android_bridge.wifi import radio, records
from tests.android_bridge.jvm import ROOT, address, classes
from tests.android_bridge.published import android_declarations

pytestmark = pytest.mark.slow

STAND_INS = ROOT / "tests/android_bridge/java/standin"
# The declarations are TypeScript, in which all of Java's numeric types are one.
TYPES = {"int": "number", "long": "number", "byte[]": "androidNative.Array<number>"}
TYPES["float[]"] = TYPES["byte[]"]
TYPES.update({"java.lang.String": "string", "java.lang.Object": "any"})


@pytest.fixture(scope="module")
def published():
    """Class name to {member, in TypeScript without argument names: first API level}."""
    found, scopes, since = {}, [], 0
    for line in map(str.strip, android_declarations().splitlines()):
        opened = re.match(
            r"(?:declare|export) (?:abstract )?(?:module|class|interface) (\w+)", line
        )
        if line.startswith("/*"):
            since = int((re.findall(r"@since (\d+)", line) or [since])[0])
            continue
        if line.endswith("{"):
            scopes.append((opened.group(1) if opened else "", since))
        elif line in ("}", "});"):
            scopes.pop()
        elif line.startswith("public "):
            member = re.sub(r" \| null|(?<=\()\w+: |(?<=, )\w+: ", "", line[len("public ") : -1])
            members = found.setdefault(".".join(name for name, _ in scopes), {})
            members[member] = max(since, scopes[-1][1])
        since = 0
    return found


def declared(name, java):
    """One member from javap, as the declarations would write it."""
    static = "static " * ("static " in java)
    java = re.sub(r"\b(public|static|final|abstract) | throws .*", "", java).replace("$", ".")
    method = re.fullmatch(r"(?:(\S+) )?(\S+)\((.*)\)", java)
    if not method:
        kind, field, *value = java.split(" ", 3)
        return f"{static}{field}: {value[1] if value else TYPES.get(kind, kind)}"
    result, method_name, arguments = method.groups()
    arguments = ", ".join(TYPES.get(kind, kind) for kind in arguments.split(", "))
    if method_name == name:
        return f"constructor({arguments})"
    return f"{static}{method_name}({arguments}): {TYPES.get(result, result)}"


@pytest.fixture(scope="module")
def members(jvm):
    files = sorted(map(str, (classes() / "android").rglob("*.class")))
    listing = subprocess.check_output(["javap", "-public", "-constants", *files], text=True)
    found = []
    for name, body in re.findall(
        r"(?m)^public .*?(?:class|interface) (\S+).*\{\n((?:  .*\n)*)", listing
    ):
        name = name.replace("$", ".")
        found += [(name, declared(name, line.strip(" ;"))) for line in body.splitlines()]
    # Java adds these; the shim calls none but the builder's, which is asserted by itself.
    return [(name, member) for name, member in found if member != "constructor()"]


def test_every_signature_and_constant_is_androids(published, members):
    members = [*members, ("android.net.wifi.rtt.RangingRequest.Builder", "constructor()")]
    assert len(members) > 70
    assert [(name, member) for name, member in members if member not in published[name]] == []
    levels = {m.split("(")[0].split()[-1]: published[name][m] for name, m in members if "(" in m}
    newer = {method: level for method, level in levels.items() if level > MIN_API}
    # The shim must guard each method, and the stand-ins throw where it does not.
    behaviour = "".join(path.read_text() for path in STAND_INS.glob("*.java"))
    guarded = {name: int(level) for level, name in re.findall(r'since\((\d+), "(\w+)', behaviour)}
    assert guarded == newer


@pytest.mark.parametrize(
    "wrong",
    [
        "public static final int STATUS_SUCCESS = 1",
        "public static int getRssi()",
        "public int getRssi(int)",
        "public boolean getRssi()",
    ],
)
def test_a_wrong_stand_in_would_be_caught(published, wrong):
    name = "android.net.wifi.rtt.RangingResult"
    assert declared(name, "public int getRssi()") in published[name]
    assert declared(name, wrong) not in published[name]


def test_pythons_constants_are_javas(jvm, published):
    shim = java_class("org.wifiloc.WifiShim")
    for name in "SWEEP", "CACHE", "SWEEP_FAILED", "BURST", "BURST_FAILED":
        assert getattr(shim, name) == getattr(records, name)
    for name in (
        "BAD_MANIFEST",
        "NO_PERMISSION",
        "LOCATION_OFF",
        "IN_BACKGROUND",
        "WIFI_OFF",
        "DOZE",
    ):
        assert radio.OBSTACLES[getattr(shim, name)] == getattr(radio, name)
    types = {**sensors.SENSORS, 20: "geomagnetic_" + sensors.SENSORS[20]}
    for number, name in types.items():
        assert f"static TYPE_{name.upper()}: {number}" in published["android.hardware.Sensor"]
    assert f"static RESULT_OK: {system._RESULT_OK}" in published["android.app.Activity"]
    for permission, since in system._PERMISSIONS.items():
        member = f'static {permission.split(".")[-1]}: "{permission}"'
        assert published["android.Manifest.permission"][member] == since


def test_the_stand_ins_refuse_what_android_refuses(phone):
    from jnius import JavaException

    failed = java_class("standin.Rtt").result(address(0), None, 0, -1)
    for getter in "DistanceMm", "DistanceStdDevMm", "Rssi", "RangingTimestampMillis":
        with pytest.raises(JavaException, match="IllegalStateException"):
            getattr(failed, "get" + getter)()

    assert [phone.wifi.startScan() for _ in range(5)] == [True] * 4 + [False]
    for number in range(11):
        phone.addAp(address(number))
    phone.wifi.finishSweep()
    shim = java_class("org.wifiloc.WifiShim")(phone)
    shim.readCache()
    with pytest.raises(JavaException, match="11 peers"):
        shim.startRanging(",".join(map(address, range(11))))
    for field in "permitted", "inUse":
        setattr(phone, field, False)
        assert not shim.startRanging(address(0)) and phone.wifi.getScanResults().isEmpty()
        setattr(phone, field, True)
        assert shim.startRanging(address(0)) and phone.wifi.getScanResults().size() == 11
