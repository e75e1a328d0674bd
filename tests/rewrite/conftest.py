import pytest

from imagepatch.rewrite.editing import _apply_structural


@pytest.fixture(autouse=True)
def forgotten_results():
    """Some tests put a faulty codemod in place, under which the same edit has another result."""
    _apply_structural.cache_clear()
    yield
    _apply_structural.cache_clear()
