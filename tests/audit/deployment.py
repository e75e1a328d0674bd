"""Forty services over ten images in a registry. The benchmark times the same fleet."""

import socket
from contextlib import contextmanager

from tests.audit.variants import Variant, patch

KINDS = ("lacking", "overwritten", "sed", "unreachable", *(f"good{number}" for number in range(6)))


@contextmanager
def refusing_host():
    """A loopback port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def write_fleet(folder, registry, dead_host, base, recipe, buggy, fixed):
    """`buggy` and `fixed` are layers that hold the one file."""
    plain, patched = Variant.of(base), Variant.of(patch(base, recipe, "fleet"))
    variants = {"lacking": plain, "overwritten": patched.then(buggy), "sed": plain.then(fixed)}
    repository = registry.repository("fleet")
    lines = ["services:"]
    for kind in KINDS:
        image = f"{dead_host}/gone:1"
        if kind != "unreachable":
            variant = variants.get(kind) or patched.then({"etc/role": kind})
            image = registry.push(variant.save(kind), repository, kind)
        # By tag, by digest, and by both.
        tagged, at, digest = image.partition("@")
        spellings = [tagged, image, image, f"{repository}@{digest}" if at else image]
        lines += [f"  {kind}-{number}: {{image: '{name}'}}" for number, name in enumerate(spellings)]
    (folder / "compose.yaml").write_text("\n".join(lines))
    return folder / "compose.yaml"
