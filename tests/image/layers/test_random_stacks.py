"""Seeded random layers, with umoci as the judge."""

import os
import random
import tarfile

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.derived_image import derive
from imagepatch.image.layers import listing
from imagepatch.support.files import Change, Kind, parents, real_path
from tests.support.images import Member, folder, hardlink, symlink
from tests.support.layers import as_written, files_of, image_of, tree, unpacked_tree

NAMES = ["a", "b", "c", "é", "long" * 30]
OWNERS = [0, 1000, 3_000_000] if os.geteuid() == 0 else [0]
SEEDS = int(os.environ.get("IMAGEPATCH_TEST_SEEDS", "40"))


def random_path(rng):
    return "/".join(rng.choices(NAMES, [5, 4, 2, 1, 1], k=rng.randint(1, 3)))


def random_member(rng, files):
    """umoci refuses some members that engines take, such as a file under a file. Those give None."""
    name = random_path(rng)
    parent, _, last = name.rpartition("/")
    real_parent = real_path(files, f"/{parent}")
    above = [files.stat(path) for path in (real_parent, *parents(real_parent))]
    if any(entry and entry.kind is not Kind.FOLDER for entry in above):
        return None
    owner = {"uid": rng.choice(OWNERS), "gid": rng.choice(OWNERS)}
    action = rng.choices(["file", "folder", "symlink", "link", "whiteout", "opaque"], [6, 4, 3, 3, 3, 1])[0]
    if action == "file":
        return name, Member(rng.randbytes(rng.choice([0, 5, 600])), mode=rng.choice([0o644, 0o755]), **owner)
    if action == "folder":
        return name, folder(rng.choice([0o755, 0o700, 0o1777]), **owner)
    if action == "symlink":
        return name, symlink(rng.choice(["", "/", "../"]) + random_path(rng))
    if action == "link":
        own = f"{real_parent.rstrip('/')}/{last}/"
        targets = [path for path, (kind, *_) in tree(files).items() if kind is Kind.FILE]
        targets = [path for path in targets if not f"{path}/".startswith(own)]
        return (name, hardlink(rng.choice(targets)[1:])) if targets else None
    return f"{parent}/.wh.{last if action == 'whiteout' else '.wh..opq'}".lstrip("/"), Member()


def random_layers(rng):
    layers = []
    for _ in range(rng.randint(2, 5)):
        members = []
        tar_format = rng.choice([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
        is_tidy = rng.random() < 0.5  # as builders write them: parents first, and each path once
        prefix = rng.choice(["", "./", "/"])
        for _ in range(rng.randint(0, 10)):
            files = files_of(image_of(*layers, as_written(*members)))
            try:
                chosen = random_member(rng, files)
            except SurroundingsError:  # a loop of symlinks
                continue
            if chosen and is_tidy:
                members += tidily(chosen, dict(members), prefix)
            elif chosen:
                members.append((prefix + chosen[0], chosen[1]))
        layers.append(as_written(*members, tar_format=tar_format))
    return layers


def tidily(chosen, written, prefix):
    name, member = chosen
    above = [prefix + path[1:] for path in parents(f"/{name}")][::-1]
    if prefix + name in written or any(written.get(path, folder()).type != tarfile.DIRTYPE for path in above):
        return []
    if member.type == tarfile.LNKTYPE and f"{member.linkname}/".startswith(f"{name}/"):
        return []
    return [*((path, folder()) for path in above if path not in written), (prefix + name, member)]


def random_changes(rng, files, base):
    existing = [path for path, (kind, *_) in base.items() if kind is Kind.FILE]
    changed = rng.sample(existing, min(len(existing), 4))
    changes = {path: Change(rng.choice([None, b"new"]), rng.choice([None, 0o700])) for path in changed}
    into = rng.choice(["", *(path for path, (kind, *_) in base.items() if kind is Kind.FOLDER)])
    assert files.stat(f"{into}/made") is None
    return {**changes, f"{into}/made/new.py": Change(b"made")}, f"{into}/made"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_view_and_a_derived_image_match_umoci(seed, tmp_path, monkeypatch):
    if seed % 2:  # many blocks, many runs, and a builder that forgets its folders
        monkeypatch.setattr(listing, "_BLOCK_WEIGHT", 300)
        monkeypatch.setattr(listing, "_RUN_WEIGHT", 700)
        monkeypatch.setattr(listing, "_REMEMBERED_FOLDER_BYTES", 100)
    rng = random.Random(seed)
    image = image_of(*random_layers(rng))
    expected = unpacked_tree(image, tmp_path / "base")
    files = files_of(image)
    assert tree(files) == expected
    for name in NAMES:
        assert files.find(name) == sorted(path for path in expected if path.endswith(f"/{name}"))

    changes, new_folder = random_changes(rng, files, expected)
    expected[new_folder] = (Kind.FOLDER, 0o755, 0, 0, "")
    for path, change in changes.items():
        _, mode, uid, gid, _ = expected.pop(path, (Kind.FILE, 0o644, 0, 0, b""))
        if change.content is not None:
            expected[path] = (Kind.FILE, change.mode or mode, uid, gid, change.content)
    derived = derive(image, files, changes, {}, "")
    assert unpacked_tree(derived, tmp_path / "derived") == expected
    assert tree(files_of(derived)) == expected
