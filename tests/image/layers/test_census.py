"""Counting entries ahead of the scan."""

import tarfile

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers import census, listing, scan
from imagepatch.image.layers.decompress import Cursor
from tests.support.images import Member, folder, hardlink, layer, symlink
from tests.support.layers import as_written, files_of, image_of


def counted(tar):
    return sum(census.counts(Cursor(iter([tar]))))


def crowd(count, prefix="f"):
    return as_written(*((f"{prefix}{number}", "") for number in range(count)))


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_every_kind_of_entry_counts_once_across_chunks(tar_format):
    members = {"d": folder(), "inner.tar": crowd(2100), "s": symlink("t" * 150), "h": hardlink("inner.tar")}
    members |= {f"{'n' * 600}{number}": "x" * (number % 700) for number in range(1500)}
    assert counted(layer(members, add_parents=False, tar_format=tar_format)) == len(members)


def test_content_is_never_counted_where_a_pax_record_gives_its_size():
    inner = crowd(50)
    header = as_written(("inner.tar", Member(b"", pax_headers={"size": str(len(inner))})))[:1536]
    assert files_of(image_of(header + inner)).list("/") == ["inner.tar"]
    assert counted(header + inner) <= 1


@pytest.mark.parametrize(("limit", "is_refused"), [(1199, True), (1200, False)])
def test_too_many_entries_are_refused_before_they_are_listed(limit, is_refused, monkeypatch):
    monkeypatch.setattr(listing, "MAX_ENTRIES", limit)
    monkeypatch.setattr(scan, "_ENTRIES_BETWEEN_REPORTS", 200)
    listed, add = [], listing.ListingBuilder.add
    monkeypatch.setattr(listing.ListingBuilder, "add", lambda *both: (listed.append(1), add(*both)))
    image = image_of(crowd(600, "a"), crowd(600, "b"))
    if is_refused:
        with pytest.raises(SurroundingsError, match="limit of 1,199 entries"):
            files_of(image)
        assert len(listed) <= 400
    else:
        assert len(files_of(image).list("/")) == 1200


def test_a_layer_far_from_the_limit_is_fetched_once(monkeypatch):
    monkeypatch.setattr(scan, "_ENTRIES_BETWEEN_REPORTS", 200)
    image = image_of(crowd(600))
    files_of(image)
    assert len(image.blobs.served) == 1
