"""Packages as an installer leaves them, and the command line run in this process."""

import base64
import hashlib
import json
import os
import signal

from typer.testing import CliRunner

from imagepatch.cli.main import make_app
from tests.audit.variants import BUGGY, PYTHON
from tests.support.images import SITE, write_layout

SHOP = {"shop/__init__.py": "", "shop/prices.py": BUGGY, "shop/tax.py": "RATE = 1\n"}


def row(name, content):
    content = content.encode() if isinstance(content, str) else content
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\r\n"


def installed(files=SHOP, name="shop", version="1.0", site=SITE, rows="", **metadata):
    """Layer members. `files` are named as RECORD names them."""
    info = f"{name.replace('.', '_')}-{version}.dist-info"
    own = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"}
    own |= {"WHEEL": "Wheel-Version: 1.0\n"} | {
        key.replace("__", "."): each for key, each in metadata.items()
    }
    files = files | {f"{info}/{key}": content for key, content in own.items()}
    files[f"{info}/RECORD"] = "".join(map(row, files, files.values())) + rows + f"{info}/RECORD,,\r\n"
    return {os.path.normpath(f"{site}/{path}"): content for path, content in files.items()}


def image(folder, tag, *layers, config=None):
    return write_layout(folder / "images", [PYTHON, *layers], config, tag=tag)


def shown(*arguments, exits=0):
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    done = CliRunner().invoke(make_app(), list(map(str, arguments)))
    for number, handler in handlers.items():
        signal.signal(number, handler)
    assert (done.exit_code, "has a bug" in done.output) == (exits, False), done.output
    return done


def report(*arguments, exits=0):
    return json.loads(shown(*arguments, "--json", exits=exits).stdout)


def built(base, recipe, tag="built"):
    location = f"{base.rpartition(':')[0]}:{tag}"
    shown("build", "-r", recipe, "--image", base, "--verify", "static", "--output", location)
    return location


def short(path):
    return path.removeprefix(f"/{SITE}/")


def changes(location, *options):
    """Of an image that has some."""
    files = report("diff", location, *options, exits=1)["files"]
    return {short(file["path"]): file["change"] for file in files}


def uncovered(found):
    return {(each["kind"], short(path)) for each in found["uncovered"] for path in each["paths"]}
