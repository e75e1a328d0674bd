import pytest

from tests.support.bases import write_recipe


@pytest.fixture
def recipe(tmp_path):
    return write_recipe(tmp_path)
