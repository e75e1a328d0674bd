"""Outside programs, and imagepatch itself as a user runs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from imagepatch.cli.main import make_app

ROOT = Path(__file__).resolve().parents[2]
IMAGEPATCH = [sys.executable, "-m", "imagepatch"]


def need(program):
    """The program's path; the test is skipped where it is missing."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def need_root():
    if os.geteuid():
        pytest.skip("only root can change users, owners, mounts and namespaces")


def run(*command, **options):
    """The stdout of a program that must succeed."""
    words = [need(str(command[0])), *map(str, command[1:])]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{words} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def start(words, env, **options):
    env = {**os.environ, **env}
    return subprocess.run(
        [*IMAGEPATCH, *words], capture_output=True, text=True, check=False, env=env, **options
    )


def start_in_process(words, env):
    """To put in the place of `start`."""
    done = CliRunner().invoke(make_app(), words, env=env, catch_exceptions=False)
    return subprocess.CompletedProcess(words, done.exit_code, done.stdout, done.stderr)


def imagepatch(*arguments, exits=0, env=None, **options):
    """Run the command line, and demand that exit code with no traceback."""
    done = start(list(map(str, arguments)), env or {}, **options)
    assert done.returncode == exits, f"exited {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert not done.stderr.startswith("Traceback"), done.stderr
    assert "imagepatch has a bug" not in done.stderr, done.stderr
    return done


def report_of(*arguments, exits=0, **options):
    """The `--json` report of a command."""
    report = json.loads(imagepatch(*arguments, "--json", exits=exits, **options).stdout)
    assert report["ok"] is (exits == 0)
    return report
