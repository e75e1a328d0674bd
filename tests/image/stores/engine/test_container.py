"""A running container's files, as each engine shows them."""

import io
import os
from contextlib import closing

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.all_stores import Stores
from imagepatch.image.stores.engine import ContainerFiles
from imagepatch.image.stores.engine.client import Engine
from imagepatch.support.files import Kind, read_if_file
from imagepatch.support.progress import SILENT
from tests.support.bases import APP, BEFORE, base_layers
from tests.support.images import layer, symlink, write_layout


def test_changes_and_mounts_show_with_and_without_the_images_listing(any_engine, tmp_path):
    (tmp_path / "host/inner").mkdir(parents=True)
    (tmp_path / "host/inner/mounted.py").write_text("mounted")
    (tmp_path / "one.py").write_text("one")
    top = {"srv/kept": "kept", "srv/over/hidden": "", "srv/link": symlink("kept"), "alias": symlink("srv")}
    base = write_layout(tmp_path / "base", [*base_layers(ballast_bytes=1), top], {"Cmd": ["/usr/bin/cat"]})
    volumes = [f"{tmp_path}/host:/alias/over:ro", f"{tmp_path}/one.py:/srv/one.py:ro"]

    with Stores(SILENT) as stores:
        source = stores.open(base)
        image_files = stores.files(source, source.images[0])
        with stores.in_engine(source, source.images[0]) as name:
            container = any_engine.containers.create(
                name, stdin_open=True, network_mode="none", volumes=volumes
            )
            try:
                container.start()
                container.put_archive("/srv", io.BytesIO(layer({"added": "added"})))
                for listing in (image_files, None):
                    files = ContainerFiles(stores.engine(), container.id, listing)
                    assert files.list("/srv") == ["added", "kept", "link", "one.py", "over"]
                    assert files.list("/srv/over") == ["inner"]
                    assert files.list("/srv/over/inner") == ["mounted.py"]
                    assert files.list("/srv/kept") == []
                    assert files.stat("/alias").kind is files.stat("/srv/link").kind is Kind.SYMLINK
                    assert files.stat("/srv/over/hidden") is files.stat("/srv/kept/below") is None
                    assert files.stat(APP).size == len(BEFORE)
                    paths = ("/alias/link", "/srv/one.py", "/srv/over/inner/mounted.py", "/srv")
                    assert [read_if_file(files, path) for path in paths] == [
                        b"kept",
                        b"one",
                        b"mounted",
                        None,
                    ]
            finally:
                container.remove(force=True)


def test_a_container_that_is_gone_is_not_taken_for_an_empty_one(engine):
    with closing(Engine()) as ours, pytest.raises(SurroundingsError, match="No such container"):
        ContainerFiles(ours, os.urandom(32).hex()).stat("/etc")
