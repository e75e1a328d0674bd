"""What the smoke sections start and send. tests/real_servers runs them."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from imagepatch.proof.variables import Variables
from imagepatch.recipe.proof_settings.containers import read_server
from imagepatch.recipe.proof_settings.requests import read_exchange
from tests.catalogue.releases import CHECKED, load


def triggers(recipe):
    """The bodies of the requests that must fail on the base."""
    exchanges = [read_exchange(request, Variables({})) for request in load(recipe).smoke.requests]
    members = [member for exchange in exchanges if exchange.base_fails for member in exchange.members]
    return [base64.b64decode(member["body"]).decode() for member in members]


def image_in(body):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', body)[1])))


@pytest.mark.parametrize("recipe", [name for name in CHECKED if load(name).smoke])
def test_variables_choose_the_model_and_the_gpus(recipe):
    smoke = load(recipe).smoke
    variables = Variables({"MODEL": "ours/model", "GPUS": "4"})

    server = read_server(smoke, variables)

    assert re.search(r"ours/model --(tp|tensor-parallel-size) 4 ", " ".join(server.command))
    assert f"--port {server.port}" in " ".join(server.command)
    assert server.runtime.hardware.gpus_needed == 4
    assert read_server(smoke, Variables({})).runtime.hardware.gpus_needed in (1, 2)
    for request in smoke.requests:
        for member in read_exchange(request, variables).members:
            assert json.loads(base64.b64decode(member["body"])).get("model") in (None, "ours/model")


def test_gemma4_sends_a_jpeg_to_the_pil_backend():
    def command(**variables):
        return read_server(load("gemma4").smoke, Variables(variables)).command

    assert "--disable-fast-image-processor" in command()
    for_sglang_1 = set(command(PIL_FLAG="--image-processor-backend=pil"))
    assert for_sglang_1 ^ set(command()) == {
        "--image-processor-backend=pil",
        "--disable-fast-image-processor",
    }
    assert [image_in(body).format for body in triggers("gemma4")] == ["JPEG"]


def test_mixed_shapes_sends_two_token_budgets():
    bodies = map(json.loads, triggers("vllm-gemma4-mixed-shapes"))

    assert {body["mm_processor_kwargs"]["max_soft_tokens"] for body in bodies} == {280, 1120}


def test_the_truncated_image_is_longer_than_the_context():
    recipe = "sglang-qwen2-vl-truncated-image"
    command = load(recipe).smoke.command
    (image,) = map(image_in, triggers(recipe))

    assert (image.width // 28) * (image.height // 28) > int(command[command.index("--context-length") + 1])


def test_the_small_image_recipe_triggers_both_faults():
    small, thin = map(image_in, triggers("qwen2-vl-small-image"))

    assert small.size == (26, 28)
    assert thin.height >= 28
    assert thin.width / thin.height > 200
