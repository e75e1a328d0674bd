"""Compression, verification, and what is fetched when."""

import bz2
import gzip
import io
import itertools
import lzma
import random
import threading
from contextlib import nullcontext

import pytest
import zstandard

from imagepatch.errors import SurroundingsError
from imagepatch.image.cache import Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.support import SILENT, Task
from tests.support.images import digest_of, layer
from tests.support.layers import files_of, gzipped, image_of, view

NOISE = random.Random(0).randbytes(3 << 20)
SMALL = layer({"a": "first", "noise": NOISE[:3000], "z": "last"})
BIG = layer(
    {
        "app/a.so": "\0a",
        "app/b.so": "\0b",
        "app/noise": NOISE,
        "app/y.so": "\0y",
        "app/z.py": "z",
        "tail": NOISE,
    }
)


def in_pieces(compress, size):
    return lambda tar: b"".join(compress(tar[at : at + size]) for at in range(0, len(tar), size))


def gzip_with_a_name(tar):
    output = io.BytesIO()
    with gzip.GzipFile("a-name.tar", "wb", fileobj=output, mtime=0) as file:
        file.write(tar)
    return output.getvalue()


SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
ENCODINGS = {
    "plain": lambda tar: tar,
    "gzip": gzipped,
    "gzip members": in_pieces(gzipped, 700),
    "gzip members with names": in_pieces(gzip_with_a_name, 700),
    "an empty gzip member first": lambda tar: gzipped(b"") + gzipped(tar),
    "zstd": zstandard.compress,
    "zstd frames": in_pieces(zstandard.compress, 700),
    "skippable zstd frames": lambda tar: SKIPPABLE_FRAME + zstandard.compress(tar) + SKIPPABLE_FRAME,
}


@pytest.mark.parametrize("read_size", [None, 1, 7, 100])
@pytest.mark.parametrize("compress", ENCODINGS.values(), ids=ENCODINGS)
def test_magic_bytes_tell_the_compression_however_the_blob_arrives(compress, read_size):
    files = view(SMALL, compress=compress, read_size=read_size)
    assert [files.read(path) for path in ("/a", "/noise", "/z")] == [b"first", NOISE[:3000], b"last"]


@pytest.mark.parametrize(
    "compress", [gzipped, in_pieces(gzipped, 5 << 20), in_pieces(zstandard.compress, 5 << 20)]
)
def test_content_that_spans_chunks_and_inflates_a_lot(compress):
    content = NOISE + bytes(9 << 20) + NOISE
    files = view({"big": content, "z": "last"}, compress=compress)
    assert (files.read("/big"), files.read("/z")) == (content, b"last")


@pytest.mark.parametrize(("compress", "name"), [(bz2.compress, "bzip2"), (lzma.compress, "xz")])
def test_other_compression_is_named(compress, name):
    with pytest.raises(SurroundingsError, match=f"compressed with {name}"):
        view(SMALL, compress=compress)


def flipped(blob, at):
    return blob[:at] + bytes([blob[at] ^ 1]) + blob[at + 1 :]


DAMAGE = {
    "cut": lambda blob: blob[: len(blob) // 3],
    "one byte short": lambda blob: blob[:-1],
    "empty": lambda blob: b"",
    "longer": lambda blob: blob + b"\0",
    "a bit early": lambda blob: flipped(blob, 5),
    "a bit in the middle": lambda blob: flipped(blob, 2000),
    "a bit at the end": lambda blob: flipped(blob, len(blob) - 1),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("encoding", ["plain", "gzip", "zstd"])
def test_a_damaged_blob_is_never_trusted_or_cached(encoding, damage):
    image = image_of(SMALL, compress=ENCODINGS[encoding])
    [(digest, whole)] = image.blobs.contents.items()
    image.blobs.contents[digest] = damage(whole)
    with pytest.raises(SurroundingsError, match=f"layer {digest} cannot be read"):
        files_of(image)
    assert Cache().entries() == []
    image.blobs.contents[digest] = whole
    assert files_of(image).read("/z") == b"last"


@pytest.mark.parametrize("encoding", ["plain", "gzip", "zstd"])
@pytest.mark.parametrize("damaged_fetches", [{1}, {2}, {1, 3}, {1, 2}, {2, 3}])
def test_a_remote_layer_gets_one_more_fetch_when_listed_or_read_again(encoding, damaged_fetches):
    image = image_of(SMALL, compress=ENCODINGS[encoding])
    [whole] = image.blobs.contents.values()
    fetches = itertools.count(1)
    image.blobs.open_blob = lambda _: io.BytesIO(
        flipped(whole, 2000) if next(fetches) in damaged_fetches else whole
    )
    is_twice_in_a_row = damaged_fetches in ({1, 2}, {2, 3})
    with pytest.raises(SurroundingsError, match="cannot be read") if is_twice_in_a_row else nullcontext():
        assert files_of(image, is_remote=True).read("/noise") == NOISE[:3000]


@pytest.mark.parametrize("tar", [SMALL[: 600 + 1024], SMALL[:1100], flipped(SMALL, 1030), bytes(512) + SMALL])
def test_a_broken_tar_is_refused_although_its_digests_hold(tar):
    with pytest.raises(SurroundingsError, match="its tar"):
        view(tar)


def test_a_cut_gzip_stream_is_refused_although_its_digests_hold():
    with pytest.raises(SurroundingsError, match="cut short"):
        view(SMALL, compress=lambda tar: gzipped(tar)[:-4])


@pytest.mark.parametrize("honest_first", [True, False])
def test_a_false_diff_id_neither_poisons_nor_borrows_a_listing(honest_first):
    honest = image_of({"app.py": "good"})
    liar = image_of({"app.py": "evil"}, config={"rootfs": honest.config["rootfs"]})
    if honest_first:
        files_of(honest)
    with pytest.raises(SurroundingsError, match="diff ID"):
        files_of(liar)
    assert files_of(honest).read("/app.py") == b"good"


def test_each_blob_is_fetched_once_and_a_repin_reads_only_its_new_layer():
    image = image_of(SMALL, BIG, SMALL)
    files = files_of(image)
    assert (files.read("/a"), files.read("/app/z.py")) == (b"first", b"z")
    assert sorted(image.blobs.served) == sorted(
        [digest, len(blob)] for digest, blob in image.blobs.contents.items()
    )

    repinned = image_of(SMALL, BIG, {"new": "new"})
    assert files_of(repinned).read("/app/z.py") == b"z"
    assert [digest for digest, _ in repinned.blobs.served] == [repinned.layers[2].digest]


def test_a_binary_file_costs_one_layer_up_to_that_file():
    files_of(image_of(SMALL, BIG))
    image = image_of(SMALL, BIG)
    assert files_of(image).read("/app/b.so") == files_of(image).read("/app/b.so") == b"\0b"
    [(digest, count)] = image.blobs.served
    assert digest == image.layers[1].digest
    assert count < 1 << 20


def test_the_binary_files_of_one_folder_cost_two_passes_at_most():
    files_of(image_of(BIG))
    image = image_of(BIG)
    files = files_of(image)
    assert [files.read(f"/app/{name}.so") for name in "aby"] == [b"\0a", b"\0b", b"\0y"]
    assert len(image.blobs.served) == 2


def test_a_file_read_later_is_checked_against_the_verified_pass():
    image = image_of({"app.so": "\0good"}, compress=ENCODINGS["plain"])
    files = files_of(image)
    image.blobs.contents[image.layers[0].digest] = layer({"app.so": "\0evil"})
    with pytest.raises(SurroundingsError, match="not what it was"):
        files.read("/app.so")
    assert Cache().get_blob(digest_of(b"\0evil")) is None


@pytest.mark.parametrize(("answer", "fetches"), [(b"\0good", 0), (b"\0evil", 1), (None, 1)])
def test_the_engines_copy_of_a_file_is_used_only_when_it_is_right(answer, fetches):
    tar = layer({"app.so": "\0good"})
    assert not LayerCache(Cache(), SILENT).listing(digest_of(tar))
    LayerCache(Cache(), SILENT).add_unnamed(io.BytesIO(tar), len(tar), Task())
    assert LayerCache(Cache(), SILENT).listing(digest_of(tar))
    image = image_of(tar)
    assert files_of(image, read_file=lambda path: answer).read("/app.so") == b"\0good"
    assert len(image.blobs.served) == fetches


def test_layers_are_read_at_the_same_time_and_one_failure_waits_for_no_other():
    image = image_of(SMALL, BIG)
    both_open, released = threading.Barrier(2, timeout=30), threading.Event()

    def open_blob(descriptor):
        both_open.wait()
        if descriptor == image.layers[0]:
            released.wait(60)
        raise ConnectionResetError(f"reset {descriptor.size}")

    image.blobs.open_blob = open_blob
    with pytest.raises(SurroundingsError, match=f"reset {image.layers[1].size}"):
        files_of(image)
    released.set()
