"""vLLM for x86-64 CPUs, from its makers' source distribution, with no file of it edited."""

import hashlib
import io
import tarfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from tests.real_servers.images.steps import PREFIX, install, python, step, torch_prefix, uv_pip
from tests.support.programs import run

COMPILER_FLAGS = (
    "-std=gnu++17 -O1 -w -fPIC -fopenmp -mavx2 -mf16c -DNDEBUG"
    " -DVLLM_CPU_EXTENSION -DTORCH_EXTENSION_NAME=_C -DPy_LIMITED_API=3"
)
# Each compiler takes up to 3 GB.
COMPILERS_AT_ONCE = 2
# Attention is compiled once for each head size, and the tiny Gemma 4 has only this one.
WRITE_ATTENTION_HEADER = """
import generate_cpu_attn_dispatch as header
header.HEAD_DIMS_32, header.HEAD_DIMS_16 = [], [80]
header.main()
"""
_NO_TRITON = "triton; sys_platform == 'none'"


@dataclass(frozen=True)
class Release:
    version: str
    sha256: str
    as_of: str
    requirements: str
    """The file in the source distribution that lists what every platform needs."""
    forced: tuple[str, ...]
    kernels: tuple[str, ...]
    """The sources of the AVX2 target in cmake/cpu_extension.cmake. The AVX-512 ones need oneDNN."""


V0_19_0 = Release(
    version="0.19.0",
    sha256="81e59cf87175e7a62eb8d9acf5989484bbd17089d5eface353f89067bda282d9",
    as_of="2026-04-10",
    requirements="requirements/common.txt",
    # Gemma 4 needs transformers 5, which is past this release's own limit.
    forced=("transformers==5.5.0", _NO_TRITON),
    kernels=(
        *("cpu/torch_bindings", "cpu/cpu_attn", "cpu/utils", "cpu/activation", "cpu/layernorm"),
        *("cpu/mla_decode", "cpu/pos_encoding", "moe/dynamic_4bit_int_moe_cpu"),
    ),
)
V0_7_3 = Release(
    version="0.7.3",
    sha256="841cc30bd4ffbc037e8b8bf6dbacbedc60cc0b2abb60366873b185159a1204e6",
    as_of="2025-03-15",
    requirements="requirements-common.txt",
    forced=("transformers==4.49.0", _NO_TRITON),
    kernels=(
        *("cpu/torch_bindings", "cpu/attention", "cpu/cache", "cpu/utils", "cpu/activation", "cpu/layernorm"),
        "cpu/pos_encoding",
    ),
)
# The next two are libraries for the SGLang of their day.
V0_7_3_FOR_LLAMA4 = replace(V0_7_3, as_of="2025-07-15", forced=("transformers==4.53.0", _NO_TRITON))
V0_6_3 = Release(
    version="0.6.3.post1",
    sha256="0aae6ddd5348f86bf20e4f323c09e77d5ad2638d77f0d69323c5a63a40f8c143",
    as_of="2024-11-15",
    requirements="requirements-common.txt",
    # Only constrained output uses outlines, and this version of it can no longer be installed.
    forced=("transformers==4.46.2", "outlines; sys_platform == 'none'"),
    kernels=(),
)


def _source(release: Release) -> Path:
    def unpack(to: Path) -> None:
        # `pip download` would run setup.py, and then refuse the version that it gives for a CPU.
        lock = uv_pip("compile", "--no-deps", "--format=pylock.toml", "-", input=f"vllm=={release.version}")
        url = tomllib.loads(lock)["packages"][0]["sdist"]["url"]
        download = requests.get(url, timeout=300).content
        found = hashlib.sha256(download).hexdigest()
        assert found == release.sha256, f"{url} has the SHA-256 {found}, not {release.sha256}"
        with tarfile.open(fileobj=io.BytesIO(download)) as archive:
            archive.extractall(to, filter="data")

    return step(f"vllm-{release.version}-source", unpack, release.sha256) / f"vllm-{release.version}"


def _kernels(release: Release) -> Path:
    sources, prefix = _source(release) / "csrc", torch_prefix()
    includes = (
        sources,
        *(prefix / "include" / each for each in ("", "python3.12", "torch/csrc/api/include")),
    )
    compiler = ("g++", *COMPILER_FLAGS.split(), *(f"-I{folder}" for folder in includes))

    def build(to: Path) -> None:
        if (sources / "cpu/generate_cpu_attn_dispatch.py").exists():
            python("-c", WRITE_ATTENTION_HEADER, sites=[sources / "cpu"])
        with TemporaryDirectory(dir=to) as work, ThreadPoolExecutor(COMPILERS_AT_ONCE) as pool:
            # PyTorch's headers are most of each file's time, so they are compiled once.
            header = Path(work, "pytorch.h")
            header.write_text("#include <torch/all.h>\n")
            run(*compiler, header)
            files = [sources / f"{name}.cpp" for name in release.kernels]
            list(pool.map(lambda file: run(*compiler, "-include", header, "-c", file, cwd=work), files))
            libraries = (f"-L{prefix}/lib", "-ltorch", "-ltorch_cpu", "-lc10", "-lnuma", "-lomp")
            objects = sorted(Path(work).glob("*.o"))
            run("g++", "-shared", "-s", *objects, *libraries, f"-Wl,-rpath,{PREFIX}/lib", "-o", to / "_C.so")

    inputs = (sources, prefix, release.kernels, COMPILER_FLAGS, WRITE_ATTENTION_HEADER)
    return step(f"vllm-{release.version}-kernels", build, *inputs) / "_C.so"


def packages(release: Release) -> Path:
    """A folder with vLLM and all that it needs besides PyTorch."""
    source, kernels = _source(release), _kernels(release) if release.kernels else None

    def fill(to: Path) -> None:
        # With the device `empty`, vLLM's own build compiles nothing. The version is what selects the CPU.
        version = f"{release.version}+cpu"
        python(
            *("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile", "-t", to, source),
            VLLM_TARGET_DEVICE="empty",
            VLLM_VERSION_OVERRIDE=version,
            SETUPTOOLS_SCM_PRETEND_VERSION=version,
        )
        install(to, "-r", source / release.requirements, as_of=release.as_of, forced=release.forced)
        if kernels:
            (to / "vllm/_C.abi3.so").write_bytes(kernels.read_bytes())
            # vLLM picks a name by the CPU's features. The AVX2 build runs on them all.
            for name in ("_C_AVX2", "_C_AVX512"):
                (to / f"vllm/{name}.abi3.so").symlink_to("_C.abi3.so")

    return step(f"vllm-{release.version}", fill, release, kernels)
