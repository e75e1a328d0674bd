from types import SimpleNamespace

import pytest

from tests.audit.variants import Variant, patch, write_base, write_recipe


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A base and its patched image. A module's fixtures run before a test has its cache, so they get one."""
    folder = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patcher:
        patcher.setenv("IMAGEPATCH_CACHE", str(folder / "cache"))
        base = write_base(folder)
        recipe = write_recipe(folder, summary="Prices arrive as text.", links=["https://example.com/pull/1"])
        location = patch(base, recipe, "patched")
        yield SimpleNamespace(
            folder=folder,
            recipe=recipe,
            base=base,
            location=location,
            plain=Variant.of(base),
            patched=Variant.of(location),
        )
