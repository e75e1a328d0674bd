"""SGLang's own wheels. They run on a CPU beside vLLM, whose layers they use there."""

from dataclasses import dataclass
from pathlib import Path

from tests.real_servers.images.steps import install, step

# sgl-kernel has no wheel for CPUs. SGLang imports names from this module on every device, and calls them
# only to move its cache between a GPU and the host.
KVCACHEIO = '''\
def __getattr__(name):
    """Every public name is None, so a call fails."""
    if name.startswith("_"):
        raise AttributeError(name)
'''
# SGLang 0.3 imports outlines as it starts, and uses it only for constrained output.
OUTLINES = """\
import sys
from unittest.mock import MagicMock

for name in ("caching", "fsm", "fsm.guide", "fsm.json_schema", "fsm.regex", "models", "models.transformers"):
    sys.modules[f"outlines.{name}"] = MagicMock()
"""


@dataclass(frozen=True)
class Release:
    version: str
    as_of: str
    imports: tuple[str, ...]
    """What the server imports, besides vLLM's packages. Its full requirements bring gigabytes of CUDA."""


_IMPORTS = ("triton==3.6.0", "apache-tvm-ffi", "ipython", "nvidia-ml-py", "orjson", "scipy", "soundfile")
V0_5_10 = Release("0.5.10", "2026-04-10", (*_IMPORTS, "torchao==0.9.0"))
V0_5_11 = Release("0.5.11", "2026-04-10", (*_IMPORTS, "torchao==0.9.0"))
V0_4_9 = Release("0.4.9.post2", "2026-04-10", (*_IMPORTS, "torchao==0.9.0", "pybase64", "setproctitle"))
V0_3_5 = Release(
    "0.3.5", "2026-04-10", ("triton==3.2.0", "cloudpickle", "ipython", "orjson", "python-multipart")
)


def libraries(release: Release, vllm: Path) -> Path:
    def fill(to: Path) -> None:
        install(to, *release.imports, as_of=release.as_of, over=[vllm])
        (to / "sgl_kernel").mkdir()
        (to / "sgl_kernel/__init__.py").touch()
        (to / "sgl_kernel/kvcacheio.py").write_text(KVCACHEIO)

    return step("sglang-libraries", fill, release.imports, release.as_of, vllm, KVCACHEIO)


def package(release: Release) -> Path:
    def fill(to: Path) -> None:
        install(to, "--no-deps", f"sglang=={release.version}", as_of="2100-01-01")

    return step(f"sglang-{release.version}", fill)


def outlines_stand_in() -> Path:
    def fill(to: Path) -> None:
        (to / "outlines").mkdir()
        (to / "outlines/__init__.py").write_text(OUTLINES)

    return step("outlines-stand-in", fill, OUTLINES)
