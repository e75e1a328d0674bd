"""What a killed or interrupted run leaves in the engine, and who removes it."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from imagepatch.errors import Interrupted
from imagepatch.image.stores.all_stores import Stores
from imagepatch.image.stores.engine.leftovers import TEMPORARY
from imagepatch.support.owners import STRANGER_SECONDS
from imagepatch.support.progress import SILENT
from imagepatch.support.signals import signals_put_off
from tests.support.bases import build, write_base
from tests.support.engines import engine_tags

HOLD_A_TAG_AND_A_CONTAINER = """
import sys
from imagepatch.image.stores.engine.container import unstarted_container
from imagepatch.image.stores.all_stores import Stores
from imagepatch.support.progress import SILENT
with Stores(SILENT) as stores:
    source = stores.open(sys.argv[1])
    with stores.in_engine(source, source.images[0]) as tag, unstarted_container(stores.engine(), tag):
        print(tag, flush=True)
        sys.stdin.read()
"""


@contextmanager
def other_run(base):
    command = [sys.executable, "-c", HOLD_A_TAG_AND_A_CONTAINER, base]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process, process.stdout.readline().strip()


def held(client, tag):
    """The tag itself, and the containers that were made of it."""
    containers = [
        each for each in client.api.containers(all=True) if f"_{tag.split('_')[1]}_" in each["Names"][0]
    ]
    return len(engine_tags(client, tag)), len(containers)


def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_living_one(
    any_engine, unique_tag, recipe, tmp_path
):
    base = write_base(tmp_path / "base", ballast_bytes=1)
    with (
        other_run(base) as (_, living),
        other_run(write_base(tmp_path / "other", ballast_bytes=1)) as (run, dead),
    ):
        assert held(any_engine, dead) == (1, 1)
        run.kill()
        run.wait()
        build(recipe, base, "-t", unique_tag)
        assert (held(any_engine, living), held(any_engine, dead)) == ((1, 1), (0, 0))


def test_a_tag_of_another_machine_goes_only_when_it_is_old(engine, unique_tag, recipe, tmp_path):
    base = write_base(tmp_path / "base", ballast_bytes=1)
    image_id = build(recipe, base, "-t", unique_tag)["image"]["id"]
    new, old = (
        f"{'0' * 12}_1_{int(time.time() - age):08x}_{image_id[-8:]}" for age in (0, STRANGER_SECONDS + 9)
    )
    for tag in (new, old):
        engine.api.tag(image_id, TEMPORARY.name, tag)
    try:
        build(recipe, base, "-t", unique_tag)
        assert sorted(engine.images.get(image_id).tags) == [f"{TEMPORARY}:{new}", unique_tag]
    finally:
        engine.api.remove_image(image_id, force=True)


def test_a_clean_up_that_a_signal_cut_short_is_made_up_for(engine, tmp_path):
    with ExitStack() as never_reached:
        stores = Stores(SILENT)
        source = stores.open(write_base(tmp_path / "base", ballast_bytes=1))
        tag = never_reached.enter_context(stores.in_engine(source, source.images[0]))
        with pytest.raises(Interrupted), stores:
            raise Interrupted(signal.SIGTERM)
        assert engine_tags(engine, tag) == []


def test_a_signal_that_is_put_off_arrives_after_the_block():
    order = []
    before = signal.signal(signal.SIGTERM, lambda *_: order.append("signal"))
    try:
        with signals_put_off():
            signal.raise_signal(signal.SIGTERM)
            order.append("block")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert order == ["block", "signal"]
