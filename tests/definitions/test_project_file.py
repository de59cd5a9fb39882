"""[tool.gradsmith] as people save it, and nearly right."""

from pathlib import Path

import pytest

from support.command_line import TWO_OPS, generate

CLEAN = '[tool.gradsmith]\ndefinitions = ["my ops"]\nout = "src/größe"\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my ops").mkdir()
    Path("my ops/ops.yaml").write_text(TWO_OPS)


def generate_with(content):
    Path("pyproject.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return generate("--no-build")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "  # so\r\n"),
        CLEAN.replace('"', "'"),
        CLEAN.replace('["my ops"]', '"./my ops/"'),
        CLEAN.replace('"my ops"', '\n\t"my ops",\n\t"my ops/ops.yaml",\n'),
        '[tool]\ngradsmith = {definitions = "my ops", out = "src/größe/"}',
    ],
)
def test_other_spellings_give_the_same_package(content):
    assert generate_with(content).status == 0
    assert generate("my ops", "--out", "src/größe", "--check").status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.replace('"my ops"', "\u201cmy ops\u201d"), "typographic left double quotation"),
        (CLEAN.replace("out =", "out\u00a0="), "no-break space"),
        (CLEAN.replace('"src/größe"', "ops"), "needs quotes"),
        (CLEAN.replace("src/g", "src\\g"), "Separate folders with /"),
        (CLEAN.replace("src/g", "src\\n"), "Separate folders with /"),
        (CLEAN.replace('"my ops"', "'my ops\\ops.yaml'"), "Separate folders with /"),
        (CLEAN.replace("my ops", "my ops/*.yaml"), "a folder stands for"),
        (CLEAN.replace("my ops", "my ops/ops.yml"), "Did you mean 'ops.yaml'"),
        (CLEAN.replace("src/größe", ""), "out cannot be ''"),
        (CLEAN.replace("tool.", "tools."), "Did you mean [tool.gradsmith]"),
        (CLEAN.replace("smith", "smth"), "Did you mean [tool.gradsmith]"),
        (CLEAN.replace("[tool.gradsmith]", "[[tool.gradsmith]]"), "must be a table"),
        ("tool = 3", "under [tool.gradsmith]"),
        (f'{CLEAN}out = "again"\n', "line 4"),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "bytes",
)
def test_a_near_miss_names_its_cause_and_writes_nothing(content, cause):
    done = generate_with(content)
    assert done.status == 2
    assert cause in done.err
    assert sorted(path.name for path in Path().iterdir()) == ["my ops", "pyproject.toml"]
