"""What is shown of a log, and what is kept."""

import subprocess
import sys
from itertools import chain, zip_longest

import pytest

from imagepatch.proof import results
from imagepatch.proof.container_log import new_log
from imagepatch.proof.variables import Variables

CRASH = """
def load(depth):
    if depth:
        return [load(depth - 1)][0] if depth % 2 else (load(depth - 1))
    raise ValueError("1 validation error for Config\\n  the shapes differ")
try:
    load(40)
except ValueError as error:
    raise RuntimeError("the engine is dead") from error
"""
PREFIXES = {
    "plain": [""],
    "vLLM": ["\x1b[36m(Worker_TP0 pid=7)\x1b[0m ERROR 04-01 12:00:{:02} [core.py:9] ", "(Worker_TP1 pid=8) "],
    "ranks": ["[rank0]: ", "[rank1]: "],
}


def excerpt_of(lines):
    with new_log(Variables()) as output:
        output.write("\n".join([*lines, ""]).encode())
        return output.excerpt()


@pytest.mark.parametrize("prefixes", PREFIXES.values(), ids=PREFIXES)
def test_an_excerpt_has_each_error_once_and_no_frames_however_far_from_the_end(tmp_path, prefixes):
    (script := tmp_path / "engine.py").write_text(CRASH)
    crash = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr.splitlines()
    logs = [[prefix.format(n % 60) + line for n, line in enumerate(crash)] for prefix in prefixes]
    logs[1:] = [["starting"] * 3 + log for log in logs[1:]]
    interleaved = filter(None, chain(*zip_longest(*logs)))

    shown = excerpt_of([*interleaved, *(f"GET /health {n}" for n in range(100))])

    for text in ("ValueError: 1 validation", "  the shapes differ", "RuntimeError: the engine is dead"):
        assert sum(line.endswith(text) or f"{text} error" in line for line in shown.splitlines()) == 1, shown
    assert f"  at {script}:5: raise ValueError" in shown
    assert shown.endswith("GET /health 99")
    assert not any(text in shown for text in ("^", "File ", "Traceback", "return ["))
    assert len(shown.splitlines()) == 18


def test_indented_lines_outside_a_traceback_stay():
    lines = ["config:", "    dtype: auto", "Killed"]
    assert excerpt_of(lines).splitlines() == lines


def keep_one(cache, text=b"log"):
    run = results.Results([], Variables(), cache)
    entry = run.enter("probe", "fix", "passes")
    entry.succeed()
    with new_log(Variables()) as output:
        output.write(text)
        run.keep(output, "fix", [entry])
    return entry.check


def test_the_cache_keeps_the_newest_logs_and_a_named_folder_keeps_all(tmp_path, monkeypatch):
    monkeypatch.delenv("IMAGEPATCH_LOGS", raising=False)
    logs = tmp_path / "logs"
    old = [logs / f"20200101-0000{second:02}-abcdef" for second in range(60)]
    for folder in old:
        folder.mkdir(parents=True)
        (folder / "0-fix.log").write_text("old")
    monkeypatch.setenv("IMAGEPATCH_LOGS", str(logs))
    keep_one(tmp_path / "other-cache")
    assert len(list(logs.iterdir())) == 61
    monkeypatch.delenv("IMAGEPATCH_LOGS")
    keep_one(tmp_path)
    assert [folder for folder in old if folder.exists()] == old[-48:]
    monkeypatch.setattr(results, "KEPT_BYTES", 10)
    check = keep_one(tmp_path, b"longer than all that may be kept")
    assert not any(folder.exists() for folder in old)
    assert check.log in map(str, logs.glob("*/*"))


def test_a_log_that_cannot_be_kept_fails_no_check(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IMAGEPATCH_LOGS", str(tmp_path / "file"))
    check = keep_one(tmp_path)
    assert (check.result, check.log) == ("passed", None)
    assert "could not be kept" in check.detail
