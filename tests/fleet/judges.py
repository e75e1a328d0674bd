"""Files on disk, and what the real Compose, kustomize and Helm make of them."""

import json
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
import yaml

from imagepatch.fleet import read_fleet
from tests.support.programs import run


def write(files, encoding="utf-8"):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode(encoding))


def read(*paths, env_files=(), merge=False):
    return read_fleet([*map(Path, paths)], [*map(Path, env_files)], merge)


def images_of(*paths, **options):
    return {service.name: service.image for service in read(*paths, **options).services}


@cache
def _compose_program():
    """Debian's is version 1, which has no `include`, and may come first on PATH."""
    found = filter(None, (shutil.which("docker-compose", path=each) for each in os.get_exec_path()))
    return next((each for each in found if not run(each, "version", "--short").startswith("1.")), None)


def compose_config(*flags):
    program = _compose_program() or pytest.skip("Compose 2 or later is not installed")
    return json.loads(run(program, *flags, "config", "--format", "json"))


def compose_images(*flags):
    return {name: each.get("image") for name, each in compose_config(*flags)["services"].items()}


def containers_in(rendered):
    """By the names that imagepatch gives them."""
    found = {}
    for resource in filter(None, yaml.safe_load_all(rendered)):
        pod = resource.get("spec", {}).get("template", resource).get("spec", {})
        containers = pod.get("initContainers", []) + pod.get("containers", [])
        for container in containers:
            own = container["name"] if len(containers) > 1 else None
            names = resource["metadata"].get("namespace"), resource["metadata"]["name"], own
            found["/".join(filter(None, names))] = container
    return found


def rendered_images(*command):
    return {name: each["image"] for name, each in containers_in(run(*command)).items()}


def deployment(name, **images):
    containers = "".join(f"      - name: {key}\n        image: {image}\n" for key, image in images.items())
    head = f"apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\n"
    return f"{head}spec:\n  template:\n    spec:\n      containers:\n{containers}"
