"""Writers that share a folder remove only the drafts that nobody is working on."""

import fcntl
import os
import stat
import time
from types import SimpleNamespace

import pytest

from gradsmith_codegen.publishing import publish
from gradsmith_runtime.toolchain.drafts import draft_folder


def move_to_another_host(monkeypatch, *, name, shares_file_locks):
    """On NFS the lock of a folder is local to a host, and with `nolock` every lock is."""
    flock = fcntl.flock

    def lock_over_nfs(file, operation):
        descriptor = file if isinstance(file, int) else file.fileno()
        if shares_file_locks and stat.S_ISREG(os.fstat(descriptor).st_mode):
            flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", lock_over_nfs)
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(nodename=name))


@pytest.mark.parametrize(
    ("name", "shares_file_locks"), [("other", True), ("other", False), (os.uname().nodename, True)]
)
def test_another_host_leaves_a_running_build_alone(tmp_path, monkeypatch, name, shares_file_locks):
    with draft_folder(tmp_path) as drafts:
        (drafts / "half.o").write_text("half")
        move_to_another_host(monkeypatch, name=name, shares_file_locks=shares_file_locks)
        publish({tmp_path / "theirs": b""})
        assert (drafts / "half.o").read_text() == "half"
    assert os.listdir(tmp_path) == ["theirs"]


def test_what_another_host_left_days_ago_is_removed(tmp_path, monkeypatch):
    with draft_folder(tmp_path):
        for path in tmp_path.iterdir():
            os.utime(path, (time.time() - 2 * 86400,) * 2)
        move_to_another_host(monkeypatch, name="other", shares_file_locks=False)
        publish({tmp_path / "theirs": b""})
        assert os.listdir(tmp_path) == ["theirs"]
