"""The guard that stops an abandoned server. It signals every process, so it runs only in a namespace here."""

import json
import sys

from imagepatch.proof.calls import call_of, source_of
from tests.support.programs import need, need_root, run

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


def after_the_guard(*prefix):
    need_root()
    first = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-c", FIRST_PROCESS]
    guard = [*prefix, sys.executable, "-SBc", source_of("bootstrap")]
    return json.loads(run(*first, *guard, input=json.dumps(call_of("launch.stop_when_abandoned")) + "\n"))


def test_it_stops_everything_in_its_own_container():
    assert after_the_guard() == {"received": [15, 2], "bystander": -9}


def test_it_signals_nothing_when_the_first_process_is_the_hosts():
    assert after_the_guard(need("unshare"), "--mount") == {"received": [], "bystander": None}
