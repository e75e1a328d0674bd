"""What a stack of layers shows."""

import os
import tarfile

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers import merge as stack
from imagepatch.support.files import MAX_FILE_BYTES, Entry, Kind, read_if_file
from tests.support.images import Member, folder, hardlink, layer, symlink
from tests.support.layers import as_written, files_of, image_of, tree, unpacked_tree, view
from tests.support.programs import run

LOWER = {"d/old": "old", "d/sub/deep": "deep", "usr/lib/a": "a", "lib": symlink("usr/lib")}
UNTOUCHED = {"/usr/lib/a": b"a"}
ALL = {"/d/old": b"old", "/d/sub/deep": b"deep", **UNTOUCHED}

CASES = {
    "a whiteout hides a file": ([layer({"d/.wh.old": ""})], {"/d/sub/deep": b"deep", **UNTOUCHED}),
    "a whiteout hides a folder": ([layer({".wh.d": ""})], UNTOUCHED),
    "a whiteout spares its own layer": (
        [layer({"d/old": "new", "d/.wh.old": ""})],
        {**ALL, "/d/old": b"new"},
    ),
    "opaque first": ([layer({"d/.wh..wh..opq": "", "d/new": "n"})], {"/d/new": b"n", **UNTOUCHED}),
    "opaque last": ([layer({"d/sub/new": "n", "d/.wh..wh..opq": ""})], {"/d/sub/new": b"n", **UNTOUCHED}),
    "an opaque root": ([layer({"new": "n", ".wh..wh..opq": ""})], {"/new": b"n"}),
    "a folder made again is empty": ([layer({".wh.d": ""}), layer({"d/sub": folder()})], UNTOUCHED),
    "a file replaces a folder": ([layer({"d": "file"})], {"/d": b"file", **UNTOUCHED}),
    "folder, file, folder": ([layer({"d": "file"}), layer({"d/n": "n"})], {"/d/n": b"n", **UNTOUCHED}),
    "file then folder in one layer": ([as_written(("d", "file"), ("d", folder()))], UNTOUCHED),
    "the last duplicate wins": ([as_written(("x", "1"), ("./x", "2"), ("/x", "3"))], {**ALL, "/x": b"3"}),
    "a write through a lower symlink": ([as_written(("lib/a", "new"))], {**ALL, "/usr/lib/a": b"new"}),
    "a whiteout through a lower symlink": (
        [as_written(("lib/.wh.a", ""))],
        {"/d/old": b"old", "/d/sub/deep": b"deep"},
    ),
    "a named folder replaces a symlink": ([layer({"lib/a": "new"})], {**ALL, "/lib/a": b"new"}),
    "a symlink stays inside the root": (
        [as_written(("up", symlink("../../..")), ("up/x", "x"))],
        {**ALL, "/x": b"x"},
    ),
    "a hard link outlives its target": (
        [
            layer({"t": "1", "h": hardlink("t"), "u": "2", "i": hardlink("./u")}),
            layer({"t": "3", ".wh.u": ""}),
        ],
        {**ALL, "/t": b"3", "/h": b"1", "/i": b"2"},
    ),
    "a hard link's target is written again": (
        [as_written(("t", "1"), ("h", hardlink("t")), ("t", "2"))],
        {**ALL, "/t": b"2", "/h": b"1"},
    ),
    "hard links into a lower layer": (
        [layer({"h": hardlink("lib/a")}), layer({"i": hardlink("h"), "usr/lib/a": "new"})],
        {**ALL, "/h": b"a", "/i": b"a", "/usr/lib/a": b"new"},
    ),
    "children before their folder": ([as_written(("e/x", "x"), ("e", folder(0o700)))], {**ALL, "/e/x": b"x"}),
    "empty and repeated layers": ([layer({".wh.d": ""}), b"", bytes(1024), layer(LOWER)], ALL),
}


@pytest.mark.parametrize(("layers", "expected"), CASES.values(), ids=CASES)
def test_layer_semantics(layers, expected, tmp_path):
    image = image_of(LOWER, *layers)
    shown = tree(files_of(image))
    assert {path: content for path, (kind, *_, content) in shown.items() if kind is Kind.FILE} == expected
    assert shown == unpacked_tree(image, tmp_path)


def test_an_unnamed_parent_keeps_what_lower_layers_gave_it():
    files = view({"home": folder(0o700, uid=7)}, as_written(("home/new/x", "x")))
    assert files.stat("/home")[:4] == (Kind.FOLDER, 0o700, 7, 0)
    assert files.stat("/home/new")[:4] == (Kind.FOLDER, 0o755, 0, 0)


def test_an_unnamed_parent_replaces_a_lower_file_as_on_overlayfs():
    assert view({"d": "file"}, as_written(("d/x", "x"))).list("/d") == ["x"]


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_long_names_odd_bytes_and_large_numbers(tar_format):
    name = "d" * 200 + "/" + "é" * 100 + os.fsdecode(b"\xff")
    members = {
        name: Member(b"x", uid=2**31, gid=5, mode=0o4755, mtime=-5),
        "s": symlink(name),
        "h": hardlink(name),
    }
    files = view(layer(members, tar_format=tar_format))
    assert files.stat(f"/{name}") == files.stat("/h") == Entry(Kind.FILE, 0o4755, 2**31, 5, 1, -5)
    assert read_if_file(files, "/s") == b"x"


def test_a_ustar_prefix_is_part_of_the_name():
    name = "p" * 120 + "/" + "n" * 90
    assert (
        view(layer({name: "x"}, add_parents=False, tar_format=tarfile.USTAR_FORMAT)).read(f"/{name}") == b"x"
    )


def test_attributes_and_special_files():
    pax = {"SCHILY.xattr.user.a": "line\n=two", "mtime": "12.75"}
    files = view({"f": Member(b"x", pax_headers=pax), "pipe": Member(type=tarfile.FIFOTYPE)})
    assert (files.stat("/f").xattrs, files.stat("/f").mtime) == ((("user.a", b"line\n=two"),), 12)
    assert files.stat("/pipe").kind is Kind.OTHER
    assert files.stat("/").kind is Kind.FOLDER
    assert files.list("/f") == files.list("/absent") == []


@pytest.mark.parametrize("version", ["gnu", "0.0", "0.1", "1.0"])
def test_sparse_files_from_gnu_tar(version, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        for number in range(1, 40):  # more extents than one header holds
            file.seek(number * 65536)
            file.write(b"%d" % number)
        file.truncate(3 << 20)
    (tmp_path / "after").write_text("after")
    options = ["--format=gnu"] if version == "gnu" else ["--format=posix", f"--sparse-version={version}"]
    run("tar", "--sparse", *options, "-cf", "layer.tar", "sparse", "after", cwd=tmp_path)
    tar = (tmp_path / "layer.tar").read_bytes()
    assert len(tar) < 1 << 20
    files = view(tar)
    assert files.list("/") == ["after", "sparse"]
    assert files.read("/sparse") == (tmp_path / "sparse").read_bytes()
    assert files.read("/after") == b"after"


def test_a_tar_may_end_without_its_marker_or_padding():
    assert view(layer({"a": "abc"})[:515]).read("/a") == b"abc"


def test_whiteouts_and_aufs_folders_never_show():
    files = view({"a": "a", ".wh.b": "", ".wh..wh.plnk/1.2": "x"})
    assert files.list("/") == ["a"]
    assert files.stat("/.wh.b") is files.stat("/.wh..wh.plnk/1.2") is None


def test_a_folder_that_spans_many_blocks():
    names = sorted(f"file{number}" for number in range(3000))
    files = view({"a/x": "", **{f"big/{name}": "" for name in names}, "big.d/x": "", "big/file1.d/x": ""})
    assert files.list("/big") == sorted([*names, "file1.d"])
    assert all(files.stat(f"/big/{name}") for name in names)


def test_find_and_what_each_layer_did():
    top = {"c/m.py": "3", "a/.wh.m.py": "", "d/.wh..wh..opq": "", "c/h": hardlink("c/m.py")}
    files = view({"a/m.py": "1", "b/m.py": "2", "b/am.py": "", "b/m.pyc": ""}, top)
    assert files.find("m.py") == ["/b/m.py", "/c/m.py"]
    assert [files.layer_of(path) for path in files.find("m.py")] == [0, 1]
    entries, whiteouts, opaque_folders = files.layer_entries(1)
    assert (sorted(entries), whiteouts, opaque_folders) == (
        ["/a", "/c", "/c/h", "/c/m.py", "/d"],
        ["/a/m.py"],
        ["/d"],
    )
    assert entries["/c/h"].size == 1


def test_the_limit_on_a_file_to_read():
    files = view({"fits": bytes(MAX_FILE_BYTES), "over": bytes(MAX_FILE_BYTES + 1)})
    assert len(files.read("/fits")) == MAX_FILE_BYTES
    with pytest.raises(SurroundingsError, match="limit of 16 MiB"):
        files.read("/over")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a", symlink("b")), ("b", symlink("a")), ("a/x", "")], "more than 40 symlinks"),
        ([("h", hardlink("absent"))], "leads to no file"),
        ([("h", hardlink("later")), ("later", "")], "leads to no file"),
        ([("d", folder()), ("h", hardlink("d"))], "leads to no file"),
        ([("s", symlink("d/" * 2000)), ("s/t", symlink("e/" * 2000)), ("s/t/x", "")], "limit of 4096 bytes"),
    ],
)
def test_links_that_no_engine_could_follow(members, message):
    with pytest.raises(SurroundingsError, match=message):
        view(as_written(*members))


def test_the_limit_on_a_layer_that_must_be_replayed(monkeypatch):
    monkeypatch.setattr(stack, "MAX_REPLAYED_WEIGHT", 300)
    assert view({"a": "", "b": "", "c": ""}).list("/") == ["a", "b", "c"]
    with pytest.raises(SurroundingsError, match="entries of such layers"):
        view(as_written(("a", ""), ("b", ""), ("a", "")))
