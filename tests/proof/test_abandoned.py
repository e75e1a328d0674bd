"""The guard that stops an abandoned server. It signals every process, so it runs only in a namespace here."""

import json
import os
import sys

import pytest

from imagepatch.proof.calls import call_of, source_of
from tests.support.programs import need_root, run

MARK = "IMAGEPATCH_CONTAINER=imagepatch-proof-1"
FIRST_PROCESS = """
import json, os, signal, subprocess, sys
assert os.getpid() == 1
received = []
for number in (signal.SIGTERM, signal.SIGINT):
    signal.signal(number, lambda number, _: received.append(number))
bystander = subprocess.Popen(["sleep", "600"])
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(json.dumps({"received": received, "bystander": bystander.poll()}))
"""
FIRST = [sys.executable, "-c", FIRST_PROCESS]


def after_the_guard(first_env, *prefix):
    need_root()
    first = ["unshare", "--pid", "--fork", "--mount-proc", "env", "-i", f"PATH={os.environ['PATH']}"]
    guard = [*prefix, sys.executable, "-SBc", source_of("bootstrap")]
    call = json.dumps(call_of("guard.stop_when_abandoned", mark=MARK))
    return json.loads(run(*first, *first_env, *FIRST, *guard, input=call + "\n"))


def test_it_stops_everything_in_the_container_that_has_its_mark():
    assert after_the_guard([MARK]) == {"received": [15, 2], "bystander": -9}


@pytest.mark.parametrize(
    ("first_env", "prefix"),
    [
        ([], []),
        ([], ["env", MARK]),
        ([MARK + "2"], []),
        ([MARK], ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]),
    ],
    ids=["a plain host", "the host's processes are shared", "another container", "no /proc"],
)
def test_it_signals_nothing_elsewhere(first_env, prefix):
    assert after_the_guard(first_env, *prefix) == {"received": [], "bystander": None}
