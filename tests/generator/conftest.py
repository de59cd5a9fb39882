import pytest

from support.command_line import TWO_OPS


@pytest.fixture
def definitions(tmp_path, monkeypatch):
    """`ops.yaml`, in an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "ops.yaml"
    path.write_text(TWO_OPS)
    return path
