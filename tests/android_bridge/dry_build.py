"""Runs Buildozer and python-for-android on a project, up to where they need Android's SDK.

    python dry_build.py PROJECT DIST PHONE_PYTHON [PROFILE]

DIST receives the Gradle project: the manifest, the service's class and the app's packed code.
It also receives versions.json, the version of each package that would be built for the phone.
"""

import contextlib
import json
import os
import runpy
import shutil
import sys
from pathlib import Path

from buildozer import Buildozer
from pythonforandroid.bootstrap import Bootstrap
from pythonforandroid.build import Context
from pythonforandroid.graph import get_recipe_order_and_bootstrap
from pythonforandroid.recipe import Recipe

ARCH = "arm64-v8a"
# python-for-android keeps these options from the bootstrap's build.py. Each has this many values.
OWN_OPTIONS = {"--bootstrap": 1, "--dist_name": 1, "--arch": 1, "--ndk-api": 1}
OWN_OPTIONS |= {"--copy-libs": 0, "--ignore-setup-py": 0}


class NeedsSdk(Exception):
    pass


def apk_arguments(buildozer):
    """What Buildozer would pass to `p4a apk` or `p4a aar`."""
    target, arguments = buildozer.target, []

    def record(command, **_):
        arguments.extend(command[1:])
        raise NeedsSdk

    target.build_mode = "debug"
    target.artifact_format = buildozer.config.getdefault("app", "android.debug_artifact", "apk")
    target._p4a = record
    target._update_libraries_references = target._generate_whitelist = lambda *_: None
    buildozer._copy_application_sources()
    with contextlib.suppress(NeedsSdk):
        target.build_package()
    return arguments


def bootstrap_arguments(arguments):
    remaining = iter(arguments)
    for argument in remaining:
        if argument not in OWN_OPTIONS:
            yield argument
        for _ in range(OWN_OPTIONS.get(argument, 0)):
            next(remaining)


def recipe_versions(requirements, context, bootstrap):
    names, _, _ = get_recipe_order_and_bootstrap(context, requirements, bootstrap)
    return {name: Recipe.get_recipe(name, context).version for name in names}


def lay_out(dist, config, bootstrap, phone_python):
    """A distribution as `p4a create` leaves it, without anything compiled."""
    for part in bootstrap.get_bootstrap_dirs():
        shutil.copytree(Path(part) / "build", dist, dirs_exist_ok=True)
    api = config.get("app", "android.api")
    for folder in f"sdk/build-tools/{api}.0.0", f"_python_bundle__{ARCH}", f"libs/{ARCH}":
        (dist / folder).mkdir(parents=True, exist_ok=True)
    (dist / "project.properties").write_text(f"target=android-{api}")
    (dist / "local.properties").write_text(f"sdk.dir={dist}/sdk")
    info = {"bootstrap": bootstrap.name, "archs": [ARCH], "hostpython": str(phone_python)}
    info |= {"ndk_api": config.getint("app", "android.ndk_api"), "use_setup_py": False}
    (dist / "dist_info.json").write_text(json.dumps(info))


def main(project, dist, phone_python, profile=None):
    os.chdir(project)
    buildozer = Buildozer("buildozer.spec")
    buildozer.config.apply_profile(profile)
    buildozer.set_target("android")
    arguments = list(bootstrap_arguments(apk_arguments(buildozer)))
    config, context = buildozer.config, Context()
    context.setup_dirs(str(dist / "storage"))
    bootstrap = Bootstrap.get_bootstrap(buildozer.target._p4a_bootstrap, context)
    lay_out(dist, config, bootstrap, phone_python)
    versions = recipe_versions(config.getlist("app", "requirements"), context, bootstrap)
    (dist / "versions.json").write_text(json.dumps(versions))
    os.chdir(dist)
    for option in buildozer.target.extra_p4a_args:
        if option.startswith("--hook="):
            runpy.run_path(option.removeprefix("--hook="))["before_apk_build"](None)
    sys.argv = ["build.py", *arguments]
    runpy.run_path(str(dist / "build.py"), run_name="__main__")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *sys.argv[4:])
