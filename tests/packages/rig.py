"""Small wheels, images that have them installed, and the command line in this process."""

import base64
import hashlib
import json
import zipfile

from imagepatch.image import Stores
from imagepatch.support import SILENT
from tests.support.images import SITE, Member, digest_of, write_layout
from tests.support.programs import start_in_process

LIBC = "usr/lib/x86_64-linux-gnu/libc.so.6"
PYTHON = {
    "usr/local/bin/python3": Member(b"\x7fELF", mode=0o755),
    "usr/local/lib/python3.12/os.py": "",
    "usr/local/include/python3.12/patchlevel.h": '#define PY_VERSION  "3.12.4"\n',
    LIBC: b"\x7fELF\0GLIBC_2.2.5\0GLIBC_2.31\0",
}
OLD = {"demo/__init__.py": "", "demo/core.py": "x = 1\n", "demo/old/gone.py": ""}
NEW = {"demo/__init__.py": "", "demo/core.py": "x = 2\n", "demo/new.py": "def main():\n    print('two')\n"}
FIX = {"file": "demo/core.py", "replace": "x = 2", "with": "x = 3"}


def members(name, version, files, *headers, tag="py3-none-any", scripts=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": "\n".join(
            ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers, ""]
        ),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **({f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n"} if scripts else {}),
    }
    files = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    hashes = {
        path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for path, data in files.items()
    }
    rows = "".join(f"{path},sha256={hashes[path].rstrip('=')},{len(data)}\n" for path, data in files.items())
    return files | {f"{info}/RECORD": f"{rows}{info}/RECORD,,\n".encode()}


def wheel(folder, name="demo", version="2.0", files=NEW, *headers, tag="py3-none-any", scripts="", then=None):
    """`then` changes members after RECORD is written."""
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (
            members(name, version, files, *headers, tag=tag, scripts=scripts) | (then or {})
        ).items():
            if content is not None:
                info = zipfile.ZipInfo(member)
                info.external_attr = (0o100755 if "/scripts/" in member else 0o100644) << 16
                archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return path


def installed(name="demo", version="1.0", files=OLD, *headers, site=SITE):
    return {f"{site}/{path}": content for path, content in members(name, version, files, *headers).items()}


def install(path):
    return {"install": path.name}


def pinned(path):
    return {"install": "==".join(path.name.split("-")[:2]), "sha256": digest_of(path.read_bytes())[7:]}


def recipe(folder, *edits, name="fix", **keys):
    (folder / f"{name}.yaml").write_text(json.dumps({"name": name, "edits": edits, **keys}))
    return folder / f"{name}.yaml"


def base(folder, *layers, config=None, python=PYTHON, **options):
    return write_layout(folder / "images", [python, *layers], config, **options)


def cli(*arguments, exits=0):
    """The `--json` report; of a command that takes several images, that of the first."""
    done = start_in_process([*map(str, arguments), "--json"], {})
    assert done.returncode == exits, done.stderr
    report = json.loads(done.stdout)
    return report["images"][0] if report.get("images") else report


def build(image, *recipes, tag="new", exits=0):
    """The report, with the new image's location under `at`."""
    at = f"{image.rpartition(':')[0]}:{tag}"
    options = [word for each in recipes for word in ("-r", each)]
    return cli("build", *options, "--image", image, "--verify", "static", "--output", at, exits=exits) | {
        "at": at
    }


def outcomes(report):
    return [each["outcome"] for each in report["recipes"]]


def refusal(image, *recipes, exits=1):
    error = build(image, *recipes, exits=exits)["error"]
    return f"{error['message']}\n{error['hint']}"


def files_of(location):
    stores = Stores(SILENT)
    source = stores.open(location, "linux/amd64")
    return stores.files(source, source.images[0])
