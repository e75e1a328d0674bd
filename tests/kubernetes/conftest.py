import pytest

from tests.kubernetes.site import Site
from tests.proof.shop import package
from tests.support.images import write_layout
from tests.support.python_images import SITE_PACKAGES, python_layer


@pytest.fixture(scope="session")
def shop_layout(tmp_path_factory):
    layers = [python_layer(), package(SITE_PACKAGES)]
    return write_layout(tmp_path_factory.mktemp("shop"), layers, {"User": "1000:1000"})


@pytest.fixture(scope="session")
def shop_base(registry, shop_layout):
    return registry.push(shop_layout)


@pytest.fixture
def site(cluster, shop_base, tmp_path):
    site = Site(cluster, tmp_path, shop_base)
    yield site
    site.kubectl("delete", "jobs,pods", "--all", "--wait=false")
