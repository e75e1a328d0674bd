import pytest

from imagepatch.python_env.startup_files import is_startup_file
from imagepatch.support.files import Entry, Kind
from tests.python_env.trees import SITE


@pytest.mark.parametrize(
    ("path", "size", "is_kept"),
    [
        (f"{SITE}/torch-2.9.0.dist-info/RECORD", 1_500_000, True),
        (f"{SITE}/torch-2.9.0.dist-info/METADATA", 30_000, False),
        (f"{SITE}/torch/nn/__init__.py", 100, False),
        (f"{SITE}/torch/bin/run.sh", 100, False),
        (f"{SITE}/lpips/weights/alex.pth", 6_000, False),
        (f"{SITE}/_editable_skbc_x.py", 40_000, True),
        ("/sgl-workspace/sglang/python/sglang.egg-info/PKG-INFO", 20_000, True),
        ("/sgl-workspace/sglang/python/sglang/srt/server_args.py", 20_000, False),
        ("/opt/nvidia/entrypoint.d/50-check.sh", 1_000, True),
        ("/usr/local/bin/vllm", 300, True),
        ("/usr/bin/tail", 70_000, False),
        ("/root/.cache/uv/archive-v0/x/torch-2.9.0.dist-info/RECORD", 1_500_000, False),
        ("/models/weights.pth", 10_000, False),
    ],
)
def test_only_what_resolution_reads_is_kept(path, size, is_kept):
    assert is_startup_file(path, Entry(Kind.FILE, 0o755, size=size)) is is_kept
