"""A small image layer with a real Python, made from this machine's interpreter and its libraries."""

import functools
import re
import shutil
import site
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.images import Member, folder, layer, symlink
from tests.support.programs import need, run
from tests.support.wheels import made_once

VERSION = "{}.{}".format(*sys.version_info)
STANDARD_LIBRARY = f"usr/local/lib/python{VERSION}"
SITE_NAME = "dist-packages" if "dist-packages" in Path(site.__file__).read_text() else "site-packages"
SITE_PACKAGES = f"{STANDARD_LIBRARY}/{SITE_NAME}"

PROGRAMS = ("env", "cat", "sleep", "dirname", "realpath")
LEFT_OUT = re.compile(
    r"(site-packages|dist-packages|__pycache__|test|tests|idlelib|tkinter|turtledemo|lib2to3|pydoc_data"
    r"|ensurepip|config-.*|EXTERNALLY-MANAGED|sitecustomize\.py"
    r"|(_tkinter|_test|_curses|_g?dbm|readline|nis|xx|_xx|_ctypes_test).*\.so)"
)
# Their bytecode is included, so that a container's Python starts quickly.
COMMON_MODULES = (
    "argparse, base64, concurrent.futures, hashlib, http.server, importlib.metadata, importlib.util, json,"
    " pathlib, runpy, subprocess, traceback, typing, urllib.request, encodings.idna"
)


def program_members(program, name):
    """A program of this machine under a new name, with the libraries that it loads at their own paths."""
    listed = subprocess.run([need("ldd"), program], capture_output=True, text=True, check=False).stdout
    members = {name: _copy_of(program, mode=0o755)}
    for library in map(Path, re.findall(r"(/\S+) \(0x", listed)):
        in_system_folder = library.parts[1] in ("lib", "lib64")
        members[f"usr{library}" if in_system_folder else f"usr/lib/{library.name}"] = _copy_of(library, 0o755)
    return members


def _copy_of(path, mode=0o644):
    return Member(Path(path).read_bytes(), mode=mode, mtime=int(Path(path).stat().st_mtime))


def _standard_library(python, destination):
    source = Path(run(python, "-c", "import os; print(os.path.dirname(os.__file__))").strip())
    cached = run(
        python,
        "-Sc",
        f"import sys, {COMMON_MODULES}\n"
        "for module in list(sys.modules.values()): print(getattr(module, '__cached__', None))",
    )
    paths = [
        path
        for top in source.iterdir()
        if not LEFT_OUT.fullmatch(top.name)
        for path in (top, *top.rglob("*"))
        if not any(map(LEFT_OUT.fullmatch, path.relative_to(source).parts))
    ]
    paths += [path for path in map(Path, cached.splitlines()) if path.is_relative_to(source)]
    members = {}
    for path in filter(Path.is_file, paths):
        name = f"{destination}/{path.relative_to(source)}"
        members |= program_members(path, name) if path.suffix == ".so" else {name: _copy_of(path)}
    return members


def _without_debug_symbols(member, scratch):
    if not (member.type == tarfile.REGTYPE and member.content[:4] == b"\x7fELF" and shutil.which("strip")):
        return member
    scratch.write_bytes(member.content)
    run("strip", "--strip-debug", scratch)
    return Member(scratch.read_bytes(), mode=member.mode, mtime=member.mtime)


def _write_layer(to):
    members = {
        "bin": symlink("usr/bin"),
        "lib": symlink("usr/lib"),
        "lib64": symlink("usr/lib64"),
        "tmp": folder(0o1777),
        "root": folder(0o700),
        "etc/passwd": Member(b"root:x:0:0:root:/root:/bin/sh\n"),
        "etc/group": Member(b"root:x:0:\n"),
        SITE_PACKAGES: folder(),
        "usr/local/bin/python3": symlink(f"python{VERSION}"),
        "usr/local/bin/python": symlink("python3"),
        **program_members(Path(sys.executable).resolve(), f"usr/local/bin/python{VERSION}"),
        **_standard_library(sys.executable, STANDARD_LIBRARY),
    }
    for program in ("sh", *PROGRAMS):
        members |= program_members(need(program), f"usr/bin/{program}")
    stripped = {name: _without_debug_symbols(members[name], to / "scratch") for name in sorted(members)}
    (to / "layer.tar").write_bytes(layer(stripped))


@functools.cache
def python_layer():
    """A tar with Python at /usr/local/bin/python3, libc, /bin/sh, /usr/bin/env and /tmp. It has no pip."""
    return (made_once(f"python-layer-{sys.version.split()[0]}", _write_layer) / "layer.tar").read_bytes()


@functools.cache
def debian_python():
    """The version of Debian's own Python, and a tar that adds it to `python_layer` under /usr."""
    python = Path("/usr/bin/python3").resolve()
    if not Path("/usr/lib/python3/dist-packages").is_dir() or not python.exists():
        pytest.skip("Debian's python3 is not installed")

    def write(to):
        members = program_members(python, f"usr/bin/{python.name}")
        members |= _standard_library(python, f"usr/lib/{python.name}")
        (to / "layer.tar").write_bytes(layer(members))

    tar = made_once(f"debian-{python.name}-layer", write) / "layer.tar"
    return python.name.removeprefix("python"), tar.read_bytes()
