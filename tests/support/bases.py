"""A tiny base that runs, a recipe for it, and outside programs' view of a result."""

import json
import os
import tarfile
import uuid

from tests.support.images import SITE, layer, symlink, write_layout
from tests.support.programs import need, report_of, run
from tests.support.python_images import program_members

APP = f"/{SITE}/app.py"
BEFORE, AFTER = "VALUE = 1\n", "VALUE = 2\n"
BALLAST_BYTES = 1 << 20


def base_layers(app=BEFORE, ballast_bytes=BALLAST_BYTES):
    """Each call gives layers that no engine or registry has seen. The image runs `cat` on the app."""
    system = {"lib": symlink("usr/lib"), "lib64": symlink("usr/lib64"), "unique": uuid.uuid4().hex}
    return [
        layer({**system, **program_members(need("cat"), "usr/bin/cat")}),
        layer({"ballast": os.urandom(ballast_bytes), APP[1:]: app, f"{SITE}/other.py": "OTHER = 1\n"}),
    ]


CONFIG = {"Cmd": ["/usr/bin/cat", APP]}


def write_base(folder, app=BEFORE, ballast_bytes=BALLAST_BYTES, **options):
    return write_layout(folder, base_layers(app, ballast_bytes), CONFIG, **options)


def write_recipe(folder, name="fix", file="app.py", variable="VALUE"):
    path = folder / f"{name}.yaml"
    edit = {"file": file, "replace": f"{variable} = 1", "with": f"{variable} = 2"}
    path.write_text(json.dumps({"name": name, "edits": [edit]}))
    return path


def build_arguments(recipe, image, *options):
    return ["build", "-r", recipe, "--image", image, "--verify", "static", *options]


def build(recipe, image, *options, **keywords):
    return report_of(*build_arguments(recipe, image, *options), **keywords)


def skopeo_copy(source, destination, *options):
    plain = ["--src-tls-verify=false", "--dest-tls-verify=false"]
    run("skopeo", "--insecure-policy", "copy", "-q", *plain, *options, source, destination)
    return destination


def unpacked_app(location, scratch):
    """The app as skopeo and umoci find it. Both check every digest on the way."""
    work = scratch / uuid.uuid4().hex
    work.mkdir()
    skopeo_copy(location, f"oci:{work}/layout:copy", "--format=oci")
    run("umoci", "raw", "unpack", "--rootless", "--image", f"{work}/layout:copy", work / "root")
    return (work / "root" / APP[1:]).read_text()


def output_of(client, image):
    """What the image prints when it runs."""
    container = client.containers.create(image, network_mode="none")
    try:
        container.start()
        assert container.wait()["StatusCode"] == 0
        return container.logs().decode()
    finally:
        container.remove(force=True)


def tar_of(folder, path, mode="w"):
    with tarfile.open(path, mode) as archive:
        archive.add(folder, ".")
    return path
