import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.registry", "tests.support.engines", "tests.support.cluster"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache of its own."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("IMAGEPATCH_CACHE", str(cache))
    return cache


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that asks for an engine or a cluster is slow, so that `make test` needs none."""
    for item in items:
        if {"engine", "any_engine", "containerd_host", "podman_host", "cluster"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """`.ci/run` installs every program, so there a skip hides a test that should have run."""
    report = yield
    if report.skipped and os.environ.get("IMAGEPATCH_TEST_NO_SKIPS") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may skip here: {report.longrepr}"
    return report
