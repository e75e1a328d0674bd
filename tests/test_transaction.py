"""A transaction that is stopped at any one of its operations leaves all of its changes or none."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.support.files import Change, sha256
from imagepatch.support.folder_files import FolderFiles
from imagepatch.support.progress import SILENT
from imagepatch.support.transaction import JOURNAL, Transaction
from tests.support.folders import snapshot, write_tree
from tests.support.programs import ROOT, need_root

BEFORE = {"pkg/a.py": "a", "pkg/b.py": "b", "pkg/a.pyc": "stale"}
AFTER = {"pkg/a.py": "A", "pkg/b.py": "B", "pkg/new/c.py": "C"}
STOPPED_RUN = f"""
import errno, os, pathlib, signal, sys
from imagepatch.support.files import Change
from imagepatch.support.progress import SILENT
from imagepatch.support.folder_files import FolderFiles
from imagepatch.support.transaction import Transaction

root, fault, left = pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])

def stop_at_an_operation(event, arguments):
    global left
    if event in ("os.rename", "os.link", "os.remove", "os.mkdir", "os.chmod"):
        left -= 1
        if left == 0 and fault == "ENOSPC":
            raise OSError(errno.ENOSPC, "No space left on device")
        if left == 0:
            os.kill(os.getpid(), getattr(signal, fault))

signal.signal(signal.SIGINT, signal.default_int_handler)
changes = {{"/pkg/a.pyc": Change(None)}} | {{f"/{{k}}": Change(v.encode()) for k, v in {AFTER}.items()}}
sys.addaudithook(stop_at_an_operation)
with Transaction(FolderFiles(root), "/", SILENT).applied(changes):
    pass
print("finished" if left > 0 else "survived")
"""


def stopped_run(root, fault, operation):
    command = [sys.executable, "-Bc", STOPPED_RUN, root, fault, str(operation)]
    return subprocess.run(command, capture_output=True, text=True, check=False, cwd=ROOT)


def recover(root):
    Transaction(FolderFiles(root), "/", SILENT).recover()


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGINT", "ENOSPC"])
def test_all_or_nothing(tmp_path, fault):
    before, after = snapshot(write_tree(tmp_path / "a", BEFORE)), snapshot(write_tree(tmp_path / "b", AFTER))
    outcomes = []
    for operation in count(1):
        root = write_tree(tmp_path / str(operation), BEFORE)
        done = stopped_run(root, fault, operation)
        if fault == "SIGKILL" or (root / f"{JOURNAL}.finished").exists():
            assert (root / "pkg/a.py").read_text() in "aA"
            recover(root)
        assert snapshot(root) in ((after,) if done.returncode == 0 else (before, after)), done.stderr
        outcomes.append(snapshot(root) == after)
        if done.stdout == "finished\n":
            break
    assert outcomes.count(False) >= 8


def test_recovery_spares_a_file_that_has_changed_since_the_kill(tmp_path):
    for operation in count(1):
        root = write_tree(tmp_path / str(operation), BEFORE)
        assert stopped_run(root, "SIGKILL", operation).returncode == -signal.SIGKILL
        if (root / "pkg/b.py").read_text() == "B":
            break
    (root / "pkg/a.py").write_text("upgraded")
    recover(root)
    assert snapshot(root) == snapshot(write_tree(tmp_path / "expected", BEFORE | {"pkg/a.py": "upgraded"}))


def test_a_journal_cannot_lead_out_of_the_root(tmp_path):
    write_tree(tmp_path, {"outside/x": "x", "root/a": ""})
    (tmp_path / "root/link").symlink_to(tmp_path / "outside")
    steps = [{"path": path, "existed": False, "after": sha256(b"x")} for path in ("/link/x", "/../outside/x")]
    journal = {"token": "0" * 16, "steps": steps, "new_folders": ["/../outside"]}
    (tmp_path / "root" / JOURNAL).write_text(json.dumps(journal))
    recover(tmp_path / "root")
    assert (tmp_path / "outside/x").exists()
    (tmp_path / "root" / JOURNAL).write_text("{")
    with pytest.raises(SurroundingsError, match="malformed"):
        recover(tmp_path / "root")


def test_modes_do_not_depend_on_the_umask(tmp_path):
    umask = os.umask(0o077)
    try:
        changes = {"/a/b": Change(b""), "/a/c": Change(b"", 0o755)}
        with Transaction(FolderFiles(tmp_path), "/", SILENT).applied(changes):
            pass
    finally:
        os.umask(umask)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("a", "a/b", "a/c")] == [0o755, 0o644, 0o755]


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "error"),
    [(0o777, 0o644, None), (0o755, 0o666, "read-only"), (0o777, 0o660, "")],
)
def test_as_a_user_who_does_not_own_the_file(folder_mode, file_mode, error):
    need_root()
    with tempfile.TemporaryDirectory() as name:
        root = write_tree(Path(name), {"pkg/a.py": "a"})
        for path, mode in ((root, 0o777), (root / "pkg", folder_mode), (root / "pkg/a.py", file_mode)):
            path.chmod(mode)
        before = snapshot(root)
        os.seteuid(4321)
        try:
            with (
                nullcontext()
                if error is None
                else pytest.raises(SurroundingsError, match=f"cannot write.*{error}"),
                Transaction(FolderFiles(root), "/", SILENT).applied({"/pkg/a.py": Change(b"A")}),
            ):
                pass
        finally:
            os.seteuid(0)
        assert snapshot(root) == before | ({"pkg/a.py": (0o100644, 4321, b"A")} if error is None else {})
