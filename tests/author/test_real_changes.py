"""A part of what `python -m benchmarks.authoring` measures."""

import pytest

from benchmarks.authoring import changed_files, hot_patches, measure

pytestmark = pytest.mark.slow


def test_every_hot_patch_comes_back_as_a_few_structural_edits():
    for name, before, after in hot_patches():
        kind, edits, _, has_example = measure(name, before, after)
        assert (kind, has_example) == ("structural", True), name
        assert edits <= 2, name


def test_changes_between_two_releases_are_structural():
    changes = changed_files("sglang==0.4.9.post3", "sglang==0.4.9.post4", 8)
    assert [measure(*change)[0] for change in changes] == ["structural"] * 8
