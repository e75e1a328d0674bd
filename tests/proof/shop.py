"""The shop: a package with a bug, its image, and recipes for it."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.python_images import SITE_PACKAGES

BUGGY = "def total(items):\n    return sum(items)\n"
FIXED = "def total(items):\n    return sum(map(int, items))\n"
BUG = "unsupported operand type"
PRICES = f"/{SITE_PACKAGES}/shop/prices.py"
SERVE = ["python3", "-m", "shop.server", "8000"]
TOTAL = {"name": "total", "path": "/total", "expect": {"json": {"order.0.total": 3}}, "base_fails": BUG}
PROBE = {
    "name": "adds",
    "code": "from shop import prices\nassert prices.total(['1', '2']) == 3",
    "base_fails": BUG,
}


def package(under, prices=BUGGY):
    server = (Path(__file__).parent / "servers/shop_server.py").read_text()
    files = {"__init__.py": "", "prices.py": prices, "server.py": server, "notes.txt": "closed\n"}
    return {f"{under}/shop/{name}": text for name, text in files.items()}


def write_files(files, root="/"):
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)


def write_recipe(folder, *, name="fix", fix="sum(map(int, items))", **sections):
    edit = {"file": "shop/prices.py", "replace": "sum(items)", "with": fix}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"name": name, "edits": [edit], **sections}, indent=1))
    return path


def smoke(*requests, **settings):
    return {"command": SERVE, "ready": {"timeout": "60s"}, "requests": list(requests), **settings}


def results(report):
    return {check["name"]: check["result"] for check in report["checks"] if check["kind"] != "static"}


def check_named(report, name):
    (check,) = (check for check in report["checks"] if check["name"] == name)
    return check


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


@contextmanager
def serving_here(folder, prices=FIXED):
    """The shop as a process of this machine. Gives its port."""
    write_files(package(folder, prices))
    command = [sys.executable, "-m", "shop.server", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield int(server.stdout.readline().split()[-1])
        finally:
            server.kill()
