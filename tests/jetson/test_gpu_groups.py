"""Who may use the GPU. Plain files stand in for its device files."""

import grp
import os
import pwd
import re
import subprocess
from types import SimpleNamespace

import pytest

from jetson.doctor import gpu_checks
from tests.trained import ROOT

VIDEO, RENDER = 44, 104


@pytest.fixture
def remedies(tmp_path, monkeypatch):
    def check(files, user=None, service=None):
        """`files` have a group and a mode; each user has groups, unless it is root or absent."""
        (tmp_path / "dri").mkdir(exist_ok=True)
        facts = {}
        for name, (gid, mode) in files.items():
            (tmp_path / name).touch()
            facts[str(tmp_path / name)] = SimpleNamespace(st_gid=gid, st_mode=mode)
        names = {"video": VIDEO, "render": RENDER}
        groups = {name: SimpleNamespace(gr_name=name, gr_gid=gid) for name, gid in names.items()}
        users = {} if service is None else {"wifiloc": SimpleNamespace(pw_gid=999)}
        with monkeypatch.context() as patch:
            real = os.stat
            patch.setattr(os, "stat", lambda path: facts.get(path) or real(path))
            patch.setattr(os, "geteuid", lambda: 0 if user is None else 1000)
            patch.setattr(os, "getegid", lambda: 1000)
            patch.setattr(os, "getgroups", lambda: user)
            patch.setattr(os, "getgrouplist", lambda name, gid: [gid, *service])
            patch.setattr(pwd, "getpwnam", users.__getitem__)
            patch.setattr(grp, "getgrnam", groups.__getitem__)
            patch.setattr(grp, "getgrall", groups.values)
            return [found.remedy.split(", ")[0] for found in gpu_checks(str(tmp_path))]

    return check


def test_the_doctor_names_only_the_groups_that_this_board_needs(remedies):
    desktop, nano = {"dri/renderD128": (RENDER, 0o660)}, {"nvmap": (VIDEO, 0o440)}
    orin = {**nano, **desktop}
    assert remedies(desktop, user=[], service=[]) == []
    assert remedies(orin, user=[]) == ["sudo usermod -aG render,video $USER"]
    assert remedies(orin, service=[]) == ["sudo usermod -aG render wifiloc"]
    assert remedies(orin, user=[VIDEO, RENDER], service=[RENDER]) == []
    open_to_all = {**nano, "dri/renderD128": (RENDER, 0o666)}
    assert remedies(open_to_all, user=[], service=[]) == ["sudo usermod -aG video $USER"]


@pytest.mark.parametrize("exists", [False, True])
def test_the_service_joins_render_only_where_it_exists(exists):
    unit = (ROOT / "jetson/wifiloc.service").read_text()
    assert re.findall("(?m)^SupplementaryGroups=(.*)", unit) == ["video"]
    manual = (ROOT / "docs/jetson.md").read_text("utf-8")
    steps = re.search(r"(?s)## Run at boot\s+```sh\n(.*?)```", manual).group(1)
    stand_ins = f'sudo() {{ echo "$@"; }}; journalctl() {{ :; }}; getent() {{ {exists}; }}'.lower()
    done = subprocess.check_output(["bash", "-ec", f"{stand_ins}\n{steps}"])
    assert (b"usermod -aG render wifiloc" in done) == exists
