"""The worked example of docs/guides/codemods.md."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from imagepatch.rewrite import Codemod, apply_edit

ROOT = Path(__file__).parents[2]
CODE = (ROOT / "examples/codemod/weights_only.py").read_text()
GUIDE = (ROOT / "docs/guides/codemods.md").read_text()


def test_the_guide_shows_the_codemod_as_it_is():
    assert re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1] == CODE.partition('"""\n\n')[2]


@pytest.mark.slow
def test_the_command_of_the_guide_passes():
    _, *arguments = re.search(r"```sh\n(.*?)\n```", GUIDE)[1].split()
    done = subprocess.run([sys.executable, "-m", "imagepatch", *arguments], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert b"weights-only" in done.stdout + done.stderr


def test_calls_that_have_decided_are_left():
    source = b"import torch\ntorch.load(a, weights_only=False)\ntorch.load(a, **options)\ntorch.load(a)\n"
    result = apply_edit(Codemod("weights_only.py", "WeightsOnly", CODE.encode()), source, "m.py")
    assert result.source == source.replace(b"load(a)", b"load(a, weights_only=True)")
