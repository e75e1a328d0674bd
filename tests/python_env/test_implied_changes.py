import importlib.util
import struct

import pytest

from imagepatch.python_env.bytecode import stale_bytecode
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.implied_changes import with_implied_changes
from imagepatch.python_env.launch import Launch
from imagepatch.support.files import Change
from tests.python_env.trees import PYTHON, SITE, environment, image_files, package
from tests.support.images import Member, symlink

CORE = f"{SITE}/demo/core.py"
RECORD = f"{SITE}/demo-1.0.dist-info/RECORD"
CACHE = f"{SITE}/demo/__pycache__"
NEW = Change(b"hello")
HASHED = "sha256=LPJNul-wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ,5"


def deleted(image, changes, names=()):
    return {
        path for path, change in with_implied_changes(image, changes, names).items() if change.content is None
    }


def test_all_of_a_source_s_bytecode_goes_and_no_other():
    own = {
        *(
            f"{CACHE}/core.{tag}.pyc"
            for tag in ("cpython-312", "cpython-310.opt-1", "cpython-312.opt-2", "pypy39")
        ),
        f"{CACHE}/core.cpython-312-pytest-8.0.0.pyc",
        f"{CORE}c",
        f"/var/pyc{SITE}/demo/core.cpython-312.pyc",
        f"/x{SITE}/demo/core.cpython-312.pyc",
    }
    others = [
        f"{CACHE}/core2.cpython-312.pyc",
        f"{CACHE}/core.old.cpython-312.pyc",
        f"{SITE}/demo/core.old.py",
    ]
    image = environment(
        PYTHON,
        package(SITE),
        dict.fromkeys([*own, *others], ""),
        Env=["PYTHONPYCACHEPREFIX=/var/pyc"],
        Cmd=["python3", "-X", "pycache_prefix=/x", "-m", "demo"],
    )
    assert deleted(image, {CORE: NEW}) == own


@pytest.mark.parametrize("target", ["/src/demo/core.py", "/patches/other.py"])
def test_bytecode_lies_beside_a_link_to_the_source(target):
    compiled = f"{CACHE}/core.cpython-312.pyc"
    image = environment(PYTHON, package(SITE), {CORE: symlink(target), target: "", compiled: ""})
    assert deleted(image, {target: NEW}, ["demo/core.py"]) == {compiled}


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a,,\ndemo/core.py,sha256=x,1\n\xff,,", {CORE: NEW}, f"a,,\ndemo/core.py,{HASHED}\n\xff,,"),
        ('"a",,\r\ndemo/core.py,md5=x,1\r\n', {CORE: NEW}, f'"a",,\r\ndemo/core.py,{HASHED}\r\n'),
        ("x/demo/core.py,,\ndemo/core.py,,", {CORE: NEW}, f"x/demo/core.py,,\ndemo/core.py,{HASHED}"),
        ("../../../bin/serve,x,1\n", {"/usr/local/bin/serve": NEW}, f"../../../bin/serve,{HASHED}\n"),
        ('"demo/E=8,N=1.json",x,1\n', {f"{SITE}/demo/E=8,N=1.json": NEW}, f'"demo/E=8,N=1.json",{HASHED}\n'),
        (
            "demo/core.py,x,1\r\nb,,",
            {f"{SITE}/demo/a/b.py": NEW},
            f"demo/core.py,x,1\r\nb,,\r\ndemo/a/b.py,{HASHED}\r\n",
        ),
        ("demo/core.py,x,1\nb,,\n", {CORE: Change(None)}, "b,,\n"),
        ("demo/core.pyc,,\ndemo/core.py,,\n", {CORE: NEW}, f"demo/core.pyc,,\ndemo/core.py,{HASHED}\n"),
        ("demo/core.pyc,x,1\ndemo/core.py,,\n", {CORE: NEW}, f"demo/core.py,{HASHED}\n"),
    ],
)
def test_record_rows_follow_their_files(before, changes, after):
    present = dict.fromkeys(["/usr/local/bin/serve", f"{SITE}/demo/E=8,N=1.json", f"{CORE}c"], "")
    image = environment(PYTHON, package(SITE), present, {RECORD: before.encode("latin-1")})
    assert with_implied_changes(image, changes)[RECORD].content == after.encode("latin-1")


@pytest.mark.parametrize(
    "metadata", [{}, {RECORD: "other/core.py,x,1\n"}, {f"{SITE}/demo-1.0.dist-info/METADATA": ""}]
)
def test_without_a_row_no_record_is_written(metadata):
    changes = {CORE: NEW, f"{SITE}/plugin.py": NEW}
    assert with_implied_changes(environment(PYTHON, package(SITE), metadata), changes) == changes


def unchecked(source):
    return importlib.util.MAGIC_NUMBER + struct.pack("<I", 1) + importlib.util.source_hash(source)


def timed(mtime, size):
    return importlib.util.MAGIC_NUMBER + struct.pack("<3I", 0, mtime, size)


@pytest.mark.parametrize(
    ("tag", "header", "is_stale"),
    [
        ("312", unchecked(b"old"), True),
        ("312", unchecked(b"new"), False),
        ("310", unchecked(b"old"), False),
        ("312", timed(5, 3), True),
        ("312", timed(4, 3), False),
        ("312", b"cut", False),
    ],
)
def test_bytecode_that_outlives_a_later_layer_s_fix_is_stale(tag, header, is_stale):
    compiled = f"{CACHE}/core.cpython-{tag}.pyc"
    files = image_files(PYTHON | package(SITE) | {compiled: header}, {CORE: Member(b"new", mtime=5)})
    assert stale_bytecode(Environment(files, Launch()), CORE) == [compiled] * is_stale
