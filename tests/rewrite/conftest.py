import pytest

from imagepatch.rewrite import remembered


@pytest.fixture(autouse=True)
def forgotten_results():
    """Some tests put a faulty codemod in place, under which the same edit has another result."""
    remembered.forget()
    yield
    remembered.forget()
