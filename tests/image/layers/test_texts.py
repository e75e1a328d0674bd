"""Sources and small text files are kept by the first pass, once each, and within bounds."""

import os
import random
import shutil
import threading

import pytest

from imagepatch.image import cache as cache_module
from imagepatch.image.cache import TEXTS, Cache
from imagepatch.image.layers import texts
from tests.support.images import SITE, hardlink
from tests.support.layers import as_written, files_of, image_of, tree


def noise(seed, size=20_000):
    """Text that compresses to half its size, and no further."""
    return random.Random(seed).randbytes(size // 2).hex()


def stored_bytes():
    return sum(entry.size for entry in Cache().entries() if entry.section == TEXTS)


def fetches(layers, *paths):
    """Of a later run."""
    image = image_of(*layers)
    files = files_of(image)
    for path in paths:
        assert len(files.read(path)) == files.stat(path).size
    return len(image.blobs.served)


@pytest.mark.parametrize(
    ("name", "content", "is_kept"),
    [
        ("chat.jinja", "{{ x }}", True),
        ("no-suffix", "#!/bin/sh\n", True),
        ("latin.py", b"# coding: latin-1\n# \xe9\n", True),
        ("fits.json", "x" * texts.MAX_TEXT_BYTES, True),
        ("over.json", "x" * (texts.MAX_TEXT_BYTES + 1), False),
        ("large.py", "x" * (texts.MAX_TEXT_BYTES + 1), True),
        ("a.dist-info/RECORD", "x" * (texts.MAX_TEXT_BYTES + 1), True),
        ("small.egg", b"PK\x03\x04\0", True),
        ("program.txt", b"\x7fELF\0", False),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_kept(name, content, is_kept):
    layers = [{name: content}]
    head = files_of(image_of(*layers)).stat(f"/{name}").head
    assert head == (b"" if is_kept else os.fsencode(content)[:16])
    assert fetches(layers, f"/{name}") == (not is_kept)


def test_hard_links_are_served_whichever_layer_has_the_content():
    layers = [{"store/1": "1", "store/2": "2", "app/a.py": hardlink("store/1")}]
    layers += [as_written(("app/b.py", hardlink("store/2")), (".wh.store", ""))]
    files_of(image_of(*layers))
    assert fetches(layers, "/app/a.py", "/app/b.py") == 0


def test_thousands_of_files_take_a_few_disk_blocks_and_no_fetch(private_cache):
    layers = [{f"app/m{number}.py": f"x = {number}\n" for number in range(3000)}]
    expected = tree(files_of(image_of(*layers)))
    assert expected["/app/m2999.py"][-1] == b"x = 2999\n"
    assert sum(path.stat().st_blocks for path in (private_cache / TEXTS).iterdir()) * 512 < 3000 * 30
    image = image_of(*layers)
    assert tree(files_of(image)) == expected
    assert image.blobs.served == []


SHARED = {f"app/m{number}.py": noise(number) for number in range(20)}


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr(texts, "_PACK_BYTES", 100_000)
    monkeypatch.setattr(texts, "_BLOCK_BYTES", 30_000)


@pytest.mark.usefixtures("small_packs")
def test_a_file_that_two_bases_share_is_kept_once():
    files_of(image_of(SHARED))
    before = stored_bytes()
    repinned = [{"new.py": "new", **{f"moved/{name}": text for name, text in SHARED.items()}}]
    files_of(image_of(*repinned))
    assert 200_000 < before < stored_bytes() < before + 100
    assert fetches(repinned, "/new.py", "/moved/app/m0.py", "/moved/app/m19.py") == 0


@pytest.mark.usefixtures("small_packs")
def test_runs_at_the_same_time_keep_a_file_once():
    images = [image_of({f"own{n}": noise(-n - 100, 7000 * n), **SHARED}) for n in range(4)]
    runs = [threading.Thread(target=files_of, args=(image,)) for image in images]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert 200_000 < stored_bytes() < 270_000


def test_a_stopped_run_holds_nobody_up_for_long(monkeypatch):
    monkeypatch.setattr(cache_module, "_TURN_SECONDS", 0.05)
    with Cache().turn_to_write(TEXTS):
        files_of(image_of(SHARED))
    assert fetches([SHARED], "/app/m0.py") == 0


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 0x55
    path.write_bytes(content)


@pytest.mark.usefixtures("small_packs")
@pytest.mark.parametrize(
    "lose",
    [os.unlink, lambda path: flip(path, 0), lambda path: flip(path, 12), lambda path: flip(path, -500)],
    ids=["pruned", "length", "index", "block"],
)
def test_lost_packs_cost_one_pass_for_all_their_files(lose, private_cache):
    expected = tree(files_of(image_of(SHARED)))
    packs = list((private_cache / TEXTS).iterdir())
    assert len(packs) > 2
    for path in packs[1:]:
        lose(path)
    for passes in (1, 0):
        image = image_of(SHARED)
        assert tree(files_of(image)) == expected
        assert len(image.blobs.served) == passes


def test_packs_pruned_under_a_run_are_made_again(private_cache):
    files = files_of(image_of(SHARED))
    shutil.rmtree(private_cache)
    assert files.read("/app/m3.py") == SHARED["app/m3.py"].encode()


@pytest.mark.usefixtures("small_packs")
def test_a_data_set_neither_fills_the_cache_nor_crowds_out_the_sources(monkeypatch):
    monkeypatch.setattr(texts, "MAX_OTHER_ROOM", 100_000)
    data = {f"data/{number:03}.json": noise(number) for number in range(100)}
    layers = [{**data, f"{SITE}/app/config.json": "{}", "z/main.py": "main"}]
    files_of(image_of(*layers))
    assert stored_bytes() < 200_000
    assert fetches(layers, f"/{SITE}/app/config.json", "/z/main.py") == 0
    assert files_of(image_of(*layers)).read("/data/099.json") == data["data/099.json"].encode()


@pytest.mark.usefixtures("small_packs")
def test_the_cache_is_pruned_while_a_layer_is_still_being_read(monkeypatch):
    monkeypatch.setenv("IMAGEPATCH_CACHE_LIMIT", "100K")
    monkeypatch.setattr(cache_module, "_LEAST_WORKING_LIMIT", 0)
    monkeypatch.setattr(cache_module, "_BYTES_BETWEEN_PRUNINGS", 50_000)
    monkeypatch.setattr(Cache, "settle", lambda *_: None)
    files_of(image_of({f"m{number}.py": noise(number) for number in range(100)}))
    assert 0 < stored_bytes() < 220_000


def test_files_whose_hashes_start_alike_are_not_mixed_up(monkeypatch):
    monkeypatch.setattr(texts, "_key", lambda sha256: 7)
    files = files_of(image_of({"a.py": "a", "b.py": "b"}))
    assert (files.read("/a.py"), files.read("/b.py")) == (b"a", b"b")
