"""Times `imagepatch audit` on 40 services over 10 images. docs/internals/performance.md has the method."""

import argparse
import compileall
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import measure, median
from tests.audit.deployment import refusing_host, write_fleet
from tests.audit.variants import PYTHON
from tests.support.images import SITE, write_layout
from tests.support.programs import IMAGEPATCH, ROOT
from tests.support.registry import running_registry
from tests.support.wheels import wheel_files

FILE = f"{SITE}/transformers/image_processing_backends.py"
RUNS = 7
FILES_PER_PACKAGE = 1_000


def base_layers(packages):
    """The real package that the recipe patches, and empty modules for the rest of a serving image."""
    filler = {
        f"{SITE}/package{number}/part{each % 30}/m{each}.py": ""
        for number in range(packages)
        for each in range(FILES_PER_PACKAGE)
    }
    return [PYTHON, filler, wheel_files("transformers==5.5.0", SITE)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousand-files", type=int, default=100, help="the size of each image's listing")
    layers = base_layers(parser.parse_args().thousand_files)
    compileall.compile_dir(ROOT / "imagepatch", quiet=1)
    buggy = layers[-1][FILE]
    fixed = buggy.replace(b"image.numpy()", b"image.cpu().numpy()")
    with tempfile.TemporaryDirectory() as scratch, refusing_host() as dead:
        folder = Path(scratch)
        with running_registry(folder / "registry") as registry:
            os.environ["IMAGEPATCH_CACHE"] = str(folder / "build-cache")
            base = write_layout(folder / "images", layers)
            compose = write_fleet(folder, registry, dead, base, "gemma4", {FILE: buggy}, {FILE: fixed})
            os.environ["IMAGEPATCH_CACHE"] = str(folder / "cache")
            words = [*IMAGEPATCH, "audit", "--from", str(compose), "--require", "gemma4", "--json"]
            script = f"{shlex.join(words)} > report.json || test $? = 3"
            cold, *warm = (measure(script, cwd=folder) for _ in range(1 + RUNS))
        rows = json.loads((folder / "report.json").read_text())["images"]
    if [row["ok"] for row in rows] != [False, False, True, False, *[True] * 6]:
        sys.exit(f"the audit is wrong: {[row['error'] for row in rows]}")
    print("| run | seconds | CPU seconds |\n|---|---|---|")
    for name, run in (("cold", cold), (f"warm, median of {RUNS}", median(warm))):
        print(f"| {name} | {run.seconds:.2f} | {run.cpu_seconds:.2f} |")


if __name__ == "__main__":
    main()
