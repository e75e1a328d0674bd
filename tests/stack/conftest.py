import pytest

from tests.support import programs


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """These tests run many commands, and a process for each would take a second."""
    monkeypatch.setattr(programs, "start", programs.start_in_process)
