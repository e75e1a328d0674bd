"""Layers made to escape, to exhaust memory, or to confuse the tar reader."""

import io
import os
import random
import resource
import tarfile

import pytest
import zstandard

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers import listing, scan
from imagepatch.image.layers.decompress import Cursor, LayerError
from imagepatch.image.layers.member import FILE
from imagepatch.image.layers.tar_reader import TarReader
from tests.support.images import Member, add_blob, folder, hardlink, layer, symlink, tag_in_layout
from tests.support.layers import as_written, blob_of, files_of, image_of, view
from tests.support.programs import imagepatch

MEMORY_CAP = 400 << 20
FUZZ_CASES = int(os.environ.get("IMAGEPATCH_TEST_FUZZ_CASES", "3000"))


def header(name, size=0, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def with_pax(content=b"", **records):
    return as_written(("f", Member(content, pax_headers=records)))


HOSTILE = {
    "a path above the root": (as_written(("../x", "")), "leads out of the root"),
    "a path that climbs out": (as_written(("/a/../../x", "")), "leads out of the root"),
    "a hard link above the root": (as_written(("h", hardlink("../etc/passwd"))), "leads out of the root"),
    "a whiteout of the parent": (as_written(("a/.wh...", "")), "names no entry"),
    "a whiteout of nothing": (as_written(("a/.wh.", "")), "names no entry"),
    "a symlink for a root": (as_written((".", symlink("/tmp"))), "replaces the root"),
    "a NUL in a path": (with_pax(path="a\0b"), "holds a NUL"),
    "a long path": (as_written(("d/" * 3000 + "x", "")), "limit of 4096 bytes"),
    "a long symlink": (as_written(("s", symlink("x" * 5000))), "limit of 4096 bytes"),
    "a huge PAX header": (header("x", 1 << 33, tarfile.XHDTYPE), "limit of 1 MiB"),
    "a huge GNU name": (header("x", 1 << 40, tarfile.GNUTYPE_LONGNAME), "limit of 1 MiB"),
    "endless PAX headers": (header("x", 0, tarfile.XHDTYPE) * 100, "more than 8 extended headers"),
    "a corrupt PAX header": (
        header("x", 4, tarfile.XHDTYPE) + b"0 a=".ljust(512) + header("f"),
        "corrupt PAX",
    ),
    "millions of PAX records": (
        (header("x", 512_000, tarfile.XHDTYPE) + b"5 a=\n" * 102_400 + header("f")) * 11,
        "PAX records",
    ),
    "huge attributes": (with_pax(**{"SCHILY.xattr.user.a": "x" * 200_000}), "extended attributes"),
    "a negative size": (header("f", -512), "negative size"),
    "a size in words": (with_pax(size="many"), "for a number"),
    "an unknown type": (header("f", 0, b"Z"), "unknown type"),
    "a terabyte announced": (header("f", 1 << 40), "decompression bomb"),
    "a sparse map past the end": (
        with_pax(b"abc", **{"GNU.sparse.size": "2", "GNU.sparse.map": "0,3"}),
        "map",
    ),
    "no tar at all": (b"<html>" * 200, "no tar"),
}


@pytest.mark.parametrize(("tar", "message"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_layer_is_refused(tar, message):
    with pytest.raises(SurroundingsError, match=message):
        view(tar)


SPARSE = Member(pax_headers={"GNU.sparse.size": "1000000", "GNU.sparse.map": "0,0"})


@pytest.mark.parametrize(
    "tar",
    [layer({"a": ""}) + bytes(4 << 20), layer({f"s{n}": SPARSE for n in range(9)})],
    ids=["padding", "holes"],
)
def test_padding_and_holes_count_towards_a_bomb(tar, monkeypatch):
    monkeypatch.setattr(scan, "FREE_EXPANSION_BYTES", 1 << 20)
    with pytest.raises(SurroundingsError, match="decompression bomb"):
        view(tar)


def test_the_limit_on_entries_covers_all_layers_cached_or_not(monkeypatch):
    monkeypatch.setattr(listing, "MAX_ENTRIES", 10)
    lower, upper = (
        {f"{name}{number}": "" for number in range(count)} for name, count in (("a", 5), ("b", 6))
    )
    with pytest.raises(SurroundingsError, match="limit of 10 entries"):
        view(lower, upper)
    assert (len(view(lower).list("/")), len(view(upper).list("/"))) == (5, 6)
    with pytest.raises(SurroundingsError, match="limit of 10 entries"):
        view(lower, upper)


def test_unnamed_folders_count_as_entries(monkeypatch):
    monkeypatch.setattr(listing, "MAX_ENTRIES", 1000)
    with pytest.raises(SurroundingsError, match="limit of 1,000 entries"):
        view(as_written(("d/" * 2000 + "x", "")))


def test_a_zstd_frame_may_not_ask_for_gigabytes():
    frame = b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3]) + b"\x01\x00\x00"
    with pytest.raises(SurroundingsError, match="window over 128 MiB"):
        view(b"", compress=lambda tar: frame)


def test_an_endless_blob_is_left_at_its_stated_size():
    class Endless(io.RawIOBase):
        def read(self, size):
            return bytes(size)

    image = image_of({"a": ""})
    image.blobs.open_blob = lambda descriptor: Endless()
    with pytest.raises(SurroundingsError, match="more than the"):
        files_of(image)


@pytest.mark.parametrize(
    ("announced", "exits", "said"),
    [(600 << 20, 0, "small"), (1 << 40, 3, "decompression bomb")],
)
def test_zeros_are_streamed_or_refused_under_a_memory_cap(announced, exits, said, tmp_path):
    tar = b"".join([layer({"small.txt": "small"})[:1024], header("zeros", announced), bytes(600 << 20)])
    image = image_of(tar, compress=zstandard.compress)
    add_blob(tmp_path, "", blob_of(image, image.layers[0]))
    add_blob(tmp_path, "", image.raw_config)
    location = tag_in_layout(
        tmp_path, add_blob(tmp_path, image.descriptor.media_type, image.raw_manifest), "x"
    )
    done = imagepatch(
        *("cat", "--image", location, "/small.txt"),
        exits=exits,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
    )
    assert said in done.stdout + done.stderr


def mutated(rng, tar):
    """Changes a few bytes, and mends the checksums so that the reader looks further."""
    blocks = [bytearray(tar[at : at + 512]) for at in range(0, len(tar), 512)]
    for _ in range(rng.randint(1, 3)):
        block = rng.choice(blocks)
        is_header = block[257:262] == b"ustar"
        at = rng.choice([rng.randrange(512), rng.randrange(64), rng.randrange(100, 157), 156, 124, 482])
        block[at] = rng.choice([rng.randrange(256), *b"\0 /.-0178\n=,xgLKS\x80\xff"])
        if is_header:
            block[148:156] = b" " * 8
            block[148:156] = b"%06o\0 " % sum(block)
    return b"".join(blocks)[: rng.choice([None, None, None, rng.randrange(len(tar))])]


def read_whole(tar):
    reader = TarReader(Cursor(iter([tar] if tar else [])))
    builder = listing.ListingBuilder(listing.Budget())
    while member := reader.next():
        if member.type == FILE and member.size < 1 << 20:
            assert sum(map(len, reader.content(member))) <= member.size
        builder.add(member)
    return [member.path for member in builder.finish(len(tar)).members()]


def test_a_mutated_tar_is_read_or_refused_and_never_leaves_the_root():
    members = {
        "d": folder(),
        "d/" + "n" * 120: "x",
        "s": symlink("t" * 120),
        "f": "y" * 600,
        "h": hardlink("f"),
    }
    sparse = {
        "old": Member(b"abc", pax_headers={"GNU.sparse.size": "900", "GNU.sparse.map": "0,1,800,2"}),
        "new": Member(
            b"1\n5\n3\n".ljust(512, b"\0") + b"abc",
            pax_headers={"GNU.sparse.major": "1", "GNU.sparse.realsize": "9"},
        ),
    }
    tars = [layer(members), layer(members, tar_format=tarfile.GNU_FORMAT), layer(sparse)]
    tars = [tar[: (len(tar.rstrip(b"\0")) // 512 + 2) * 512] for tar in tars]
    assert [len(read_whole(tar)) for tar in tars] == [5, 5, 2]
    rng = random.Random(0)
    refused = 0
    for _ in range(FUZZ_CASES):
        try:
            paths = read_whole(mutated(rng, rng.choice(tars)))
        except LayerError:
            refused += 1
        else:
            assert not {"", ".", ".."} & {name for path in paths for name in path[1:].split("/")}
    assert 0.2 < refused / FUZZ_CASES < 0.9
