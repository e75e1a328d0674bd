"""Real fixes in real inference code: SmolVLM's on the CPU, and Gemma 4's on a GPU and on a stand-in."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.proof.shop import check_named, results
from tests.proof.torch_images import cpu_image, cuda_image, serving_site
from tests.support.programs import ROOT, report_of, run
from tests.support.torch_env import torch_prefix
from tests.support.wheels import made_once

EXAMPLE = ROOT / "examples/smolvlm"
CUDA_ERROR = "can't convert cuda"
# The tests' own folders, in the container.
MOUNTS = [f"{ROOT}/tests:/tests:ro", f"{ROOT}/recipes:/recipes:ro"]
SERVER = "/tests/proof/servers/gemma4_server.py"
STAND_IN = "/tests/catalogue/without_gpu.py"


@pytest.fixture(scope="module")
def cpu_base(engine):
    with cpu_image() as tag:
        yield f"docker-daemon:{tag}"


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def private_cache(shared_cache, monkeypatch):
    """Reading a gigabyte from the engine once is enough."""
    monkeypatch.setenv("IMAGEPATCH_CACHE", str(shared_cache))


@pytest.fixture
def gpu_settings(engine):
    """Through the container toolkit, or else with the driver's devices and libraries passed by hand."""
    if not Path("/dev/nvidiactl").exists():
        pytest.skip("no NVIDIA GPU")
    if shutil.which("nvidia-container-runtime-hook") or list(Path("/etc/cdi").glob("nvidia*")):
        return {"gpus": 1, "volumes": MOUNTS}
    libraries = dict(
        re.findall(r"\t(lib(?:cuda|nvidia-\S+)\.so\.\S+) \(libc6,\S*64.* => (\S+)", run("ldconfig", "-p"))
    )
    return {
        "devices": [str(path) for path in Path("/dev").glob("nvidia*") if path.is_char_device()],
        "volumes": [*MOUNTS, *(f"{path}:/driver/{name}:ro" for name, path in libraries.items())],
        "env": {"LD_LIBRARY_PATH": "/driver"},
    }


@pytest.mark.heavy
def test_transformers_serve_answers_an_image_request_only_once_patched(cpu_base, unique_tag):
    env = {**os.environ, "PYTHONPATH": str(serving_site())}
    fetch = [torch_prefix() / "bin/python", EXAMPLE / "fetch_model.py"]
    model = made_once("smolvlm-256m", lambda to: run(*fetch, to, env=env))
    arguments = ["-r", EXAMPLE / "smolvlm.yaml", "--image", cpu_base, "-t", unique_tag]
    report = report_of("build", *arguments, env={"MODEL_DIR": str(model)})
    assert report["recipes"][0]["outcome"] == "applied"
    assert set(results(report).values()) == {"passed"}
    assert "an image is described (baseline)" in results(report)


def prove_gemma4(folder, base, tag, probe, command, settings):
    """The bundled recipe's edit, by its probe and by requests to a small server."""
    recipe = yaml.safe_load((ROOT / "recipes/gemma4.yaml").read_text())

    def request(kind):
        image = {"$image": {"width": 64, "height": 48, "format": kind}}
        return {
            "name": kind,
            "path": "/",
            "json": {"image": image},
            "expect": {"json": {"shape": [1, 2520, 768]}},
        }

    recipe["probes"] = [{"name": "probe", "base_fails": CUDA_ERROR, **probe, **settings}]
    requests = [request("png"), {**request("jpeg"), "base_fails": CUDA_ERROR}]
    recipe["smoke"] = {"command": command, "requests": requests, **settings}
    (folder / "gemma4.yaml").write_text(json.dumps(recipe))
    report = report_of("build", "-r", folder / "gemma4.yaml", "--image", base, "-t", tag, "--must-run")
    assert report["recipes"][0]["edits"][0]["lines"] == [458]
    assert report["recipes"][0]["edits"][0]["ran"] is True
    assert set(results(report).values()) == {"passed"}
    for name in ("probe (baseline)", "jpeg (baseline)"):
        assert CUDA_ERROR in check_named(report, name)["detail"]


@pytest.mark.heavy
def test_a_stand_in_for_a_cuda_tensor_crashes_only_the_base(cpu_base, unique_tag, tmp_path):
    code = f"""import runpy, sys
sys.argv[1:] = ["/recipes/probes/cuda_numpy.py"]
runpy.run_path("{STAND_IN}", run_name="__main__")"""
    prove_gemma4(
        tmp_path, cpu_base, unique_tag, {"code": code}, ["python", STAND_IN, SERVER], {"volumes": MOUNTS}
    )


@pytest.mark.gpu
@pytest.mark.heavy
def test_a_cuda_tensor_crashes_only_the_base(gpu_settings, tmp_path, unique_tag):
    probe = {"script": str(ROOT / "recipes/probes/cuda_numpy.py"), "gpu": True}
    with cuda_image() as base:
        prove_gemma4(tmp_path, f"docker-daemon:{base}", unique_tag, probe, ["python", SERVER], gpu_settings)
