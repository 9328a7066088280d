"""Reads a ROS map.yaml. It is a flat mapping, so a device needs no YAML library."""

import re
from typing import Any, Dict

_KEY = re.compile(r"(\w+) *:(.*)")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")


def parse_map_yaml(text: str) -> Dict[str, Any]:
    """Values stay text. A list may be in brackets, or have a dash before each item."""
    values: Dict[str, str] = {}
    key = ""
    for line in text.splitlines():
        entry = _KEY.match(line)
        key, value = entry.groups() if entry else (key, line)
        quoted = _QUOTED.match(value.strip())
        value = quoted.group(2) if quoted else re.split(r"\s#", " " + value)[0].strip()
        if entry or (key and value not in ("", "---", "...")):
            values[key] = value if entry else f"{values[key]}\n{value}"
    return {key: _value(value.strip()) for key, value in values.items()}


def _value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return [item.strip() for item in text[1:-1].split(",")]
    if text.startswith("- "):
        return [item[2:].strip() for item in text.splitlines()]
    return text
