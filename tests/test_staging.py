import os
import threading
from pathlib import Path

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.support.staging import STAGE_PREFIX, staged_file, staging_folder, write_file


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail_midway():
        with staged_file(tmp_path / "out") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_mode_and_the_link_to_it(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", b"new")
    assert (tmp_path / "link").readlink() == Path("real")
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write_file, args=(tmp_path / "pipe", b"through"))
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        writer.start()
        writer.join()
        assert pipe.read() == b"through"
    assert (tmp_path / "pipe").is_fifo()


def test_an_abandoned_stage_is_removed_and_a_live_one_is_not(tmp_path):
    with staging_folder(tmp_path) as live:
        (tmp_path / f"{STAGE_PREFIX}abandoned/inner").mkdir(parents=True)
        write_file(tmp_path / "out", b"")
        assert set(tmp_path.iterdir()) == {live, tmp_path / "out"}


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SurroundingsError, match=f"Cannot write {tmp_path}/file/out: "):
        write_file(tmp_path / "file/out", b"")
