"""The cache: bounded, relocatable, and never a cause of a wrong answer or a failed run."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc

import pytest

from imagepatch.errors import UsageError
from imagepatch.image.cache import LISTINGS, Cache, parse_size
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.support.progress import Progress
from tests.support.images import SITE, digest_of, write_layout
from tests.support.layers import files_of, image_of, tree
from tests.support.programs import IMAGEPATCH, imagepatch

NOISE = random.Random(0).randbytes(200_000)
LAYERS = [
    {f"{SITE}/app/m.py": "x = 1\n", "noise": NOISE, "more": NOISE[1:]},
    {f"many/{n}": str(n) for n in range(50)},
]


def stored_files(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


@pytest.fixture
def location(tmp_path):
    return write_layout(tmp_path / "base", LAYERS)


def test_a_moved_cache_is_as_warm_and_holds_no_whole_layer(private_cache, tmp_path, monkeypatch):
    files_of(image_of(*LAYERS))
    assert sum(entry.size for entry in Cache().entries()) < len(NOISE) / 10
    monkeypatch.setenv("IMAGEPATCH_CACHE", str(shutil.move(private_cache, tmp_path / "restored")))
    image = image_of(*LAYERS)
    assert files_of(image).read(f"/{SITE}/app/m.py") == b"x = 1\n"
    assert image.blobs.served == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[:-9] + bytes([own[-9] ^ 1]) + own[-8:],
        lambda own, other: other,
    ],
    ids=["emptied", "cut", "flipped", "swapped"],
)
@pytest.mark.parametrize("section", ["blobs", "texts", "listings", "verified"])
def test_damaged_entries_are_misses_and_get_mended(section, damage, private_cache):
    expected = tree(files_of(image_of(*LAYERS)))
    paths = stored_files(private_cache / section)
    contents = [path.read_bytes() for path in paths]
    for number, path in enumerate(paths):
        path.write_bytes(damage(contents[number], contents[number - 1]))
    is_harmless = section == "texts" and sorted(path.read_bytes() for path in paths) == sorted(contents)
    for is_fetching in (not is_harmless, False):  # a pack under another's name still says what it holds
        image = image_of(*LAYERS)
        assert tree(files_of(image)) == expected
        assert bool(image.blobs.served) is is_fetching


def test_a_cache_that_cannot_be_written_costs_one_note_and_no_second_fetch(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # root writes into read-only folders, but not below a file
    monkeypatch.setenv("IMAGEPATCH_CACHE", str(tmp_path / "file/cache"))
    notes = []
    progress = Progress()
    progress.note = notes.append
    image = image_of(*LAYERS)
    assert files_of(image, progress).read(f"/{SITE}/app/m.py") == b"x = 1\n"
    assert len(image.blobs.served) == len(LAYERS)
    assert ["cannot be written" in note for note in notes] == [True]


def test_a_full_disk_leaves_no_partial_entry(location, private_cache):
    done = imagepatch(
        *("cat", "--image", location, "app/m.py"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.stdout == "x = 1\n"
    assert "cannot be written" in done.stderr
    assert [path for path in stored_files(private_cache) if path.stat().st_size >= 100] == []


KILLED_AT_A_RENAME = """
import itertools, os, signal, sys
from tests.image.test_cache import LAYERS, files_of, image_of
count = itertools.count()
def hook(event, arguments):
    if event == "os.rename" and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
files_of(image_of(*LAYERS))
"""


@pytest.mark.parametrize("renames", [0, 2, 4])
def test_a_run_killed_while_writing_leaves_nothing_false(renames, private_cache, pytestconfig):
    command = [sys.executable, "-c", KILLED_AT_A_RENAME, str(renames)]
    assert subprocess.run(command, cwd=pytestconfig.rootpath, check=False).returncode == -signal.SIGKILL
    staged = list(private_cache.rglob("*.staged"))
    assert staged
    assert files_of(image_of(*LAYERS)).read(f"/{SITE}/app/m.py") == b"x = 1\n"

    Cache().prune(1 << 30)
    assert all(path.exists() for path in staged), "their writers might still be running"
    for path in staged:
        os.utime(path, (0, 0))
    assert sorted(entry.path for entry in Cache().prune(1 << 30)) == sorted(staged)


def test_eight_builds_share_one_empty_cache(location, tmp_path, private_cache):
    recipe = tmp_path / "fix.yaml"
    recipe.write_text("name: fix\nedits: [{file: app/m.py, replace: x = 1, with: x = 2}]\n")
    build = [*IMAGEPATCH, "build", "-r", recipe, "--image", location, "--verify", "static", "--json"]
    builds = [
        subprocess.Popen([*build, "--output", f"oci:{tmp_path}/out{number}"], stdout=subprocess.PIPE)
        for number in range(8)
    ]
    reports = [json.loads(process.communicate()[0]) for process in builds]
    assert [report["ok"] for report in reports] == [True] * 8
    assert len({report["image"]["digest"] for report in reports}) == 1
    assert list(private_cache.rglob("*.staged")) == []
    image = image_of(*LAYERS)
    assert files_of(image).read(f"/{SITE}/app/m.py") == b"x = 1\n"
    assert image.blobs.served == []


def test_two_views_share_one_listing_in_memory():
    image, cache = image_of({f"file{number}": str(number) for number in range(10_000)}), Cache()
    files_of(image)
    views, held = [], []
    tracemalloc.start()
    for _ in range(2):
        views.append(ImageFiles(image, cache, Progress()))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[0] < 10_000 * 100
    assert held[1] < 1.2 * held[0]


def test_a_run_ends_under_the_limit_with_what_it_used(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEPATCH_CACHE_LIMIT", "20K")
    location = write_layout(tmp_path / "base", [*LAYERS, {"unused.txt": NOISE.hex()}])
    assert imagepatch("cat", "--image", location, "/many/7").stdout == "7"
    assert sum(entry.size for entry in Cache().entries()) <= 20 << 10
    again = imagepatch("cat", "--image", location, "/many/8")
    assert (again.stdout, again.stderr) == ("8", "/many/8\n")


def test_pruning_takes_what_was_used_longest_ago():
    cache = Cache()
    for content in (b"a", b"b", b"c"):
        cache.put_blob(content)
    for entry in cache.entries():
        os.utime(entry.path, (1, 1))
    cache.get_blob(digest_of(b"b"))
    cache.prune(cache.entries()[0].size)
    assert [cache.get_blob(digest_of(content)) for content in (b"a", b"b", b"c")] == [None, b"b", None]


def test_a_digest_cannot_name_a_path_outside(private_cache):
    (private_cache / "secret").write_text("secret")
    (private_cache / "blobs").mkdir()
    os.utime(private_cache / "secret", (1, 1))
    assert Cache().get_blob("sha256:../secret") is None
    assert (private_cache / "secret").stat().st_mtime == 1


def test_sizes():
    assert [parse_size(text, "") for text in ("0", "10", "2k", "1.5 MiB", "1GB")] == [
        0,
        10,
        2048,
        3 << 19,
        1 << 30,
    ]
    with pytest.raises(UsageError, match="--keep is `-1`"):
        parse_size("-1", "--keep")


def test_the_command_shows_and_prunes_only_the_caches_own_files(private_cache):
    files_of(image_of(*LAYERS))
    wheel = Cache().wheels / ("a" * 64) / "a.whl"
    wheel.parent.mkdir(parents=True)
    wheel.write_bytes(NOISE)
    strangers = [private_cache / "listings/notes.txt", private_cache / "thesis.txt"]
    for path in strangers:
        path.write_text("mine")

    assert str(private_cache) in imagepatch("cache").stdout
    shown = json.loads(imagepatch("cache", "prune", "--keep", "1G", "--json").stdout)
    assert (shown["sections"][LISTINGS]["entries"], shown["freed"]) == (2, 0)
    assert shown["bytes"] > len(NOISE)
    assert "cache` takes" in imagepatch("cache", "--keep", "1M", exits=2).stderr
    assert "Pruned 7 entries" in imagepatch("cache", "prune").stdout
    assert stored_files(private_cache) == strangers
