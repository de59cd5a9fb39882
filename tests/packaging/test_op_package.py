"""A project made by `gradsmith new` is built, installed and tested as its README and CI say."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from gradsmith_runtime.toolchain import binaries
from support.environments import check_wheel, environment_with, pip, without_compiler
from support.processes import run

USE = "import my_ops; print(my_ops.snake(0.0, 1.0).item())"
# Shows which binaries run on a CPU that has only the features that are not hidden here.
ON_A_LESSER_CPU = """
import re, sys
from numpy._core._multiarray_umath import __cpu_features__ as features
features.update(dict.fromkeys(sys.argv[1:], False))
import my_ops
assert my_ops.snake(0.0, 1.0).item() == 0
mapped = open("/proc/self/maps").read()
print(*sorted(set(re.findall(r"(\\w+)(?:/launch)?/_build/\\w+-\\w+-([\\w-]+)", mapped))))
"""


@pytest.fixture(scope="module")
def developer(gradsmith_wheel, tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("developer"), gradsmith_wheel, "hatchling")


@pytest.fixture(scope="module")
def original(developer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space") / "my-ops"
    run(developer / "gradsmith", "new", folder)
    run(developer / "gradsmith", "generate", "--check", cwd=folder)
    run(developer / "gradsmith", "generate", cwd=folder)  # its binary must stay out of the wheel
    return folder


@pytest.fixture
def project(original, tmp_path):
    return shutil.copytree(original, tmp_path / "my-ops")


@pytest.fixture(scope="module")
def dist(original, tmp_path_factory):
    """The sdist, and the wheel made from it, whatever flags the builder has set."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, original, GRADSMITH_CFLAGS="-DLOCAL")
    return folder


@pytest.fixture(scope="module")
def user(dist, gradsmith_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    return environment_with(folder, gradsmith_wheel, *dist.glob("*.whl"), "pytest")


def test_the_wheel_has_every_level_and_the_sdist_no_binary(dist):
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    check_wheel(wheel, "my_ops")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "_build" in name]


def test_no_package_of_a_public_index_can_pass_for_gradsmith(dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as archive:
        described = archive.read("my_ops-0.1.0.dist-info/METADATA").decode()
    assert re.search(r"^Requires-Dist: gradsmith==[\d.]+\+\w+$", described, re.MULTILINE)


@pytest.mark.parametrize("level", binaries.cpu_levels())
def test_the_projects_tests_pass_with_no_compiler(user, project, level):
    bare = without_compiler(user)
    assert shutil.which("cc", path=bare["PATH"]) is None
    shutil.rmtree(project / "src")
    assert "3 passed" in run(user / "pytest", cwd=project, GRADSMITH_CPU_LEVEL=level, **bare)
    (sample,) = re.findall(r"```python\n(.*?)```", (project / "README.md").read_text(), re.DOTALL)
    assert "1.84147" in run(user / "python", "-c", sample, GRADSMITH_CPU_LEVEL=level, **bare)
    assert not os.path.exists(bare["GRADSMITH_CACHE"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("hidden", "level"), [((), binaries.cpu_levels()[0]), (("AVX2",), binaries.BASELINE)]
)
def test_the_best_level_that_the_cpu_has_is_loaded(user, hidden, level):
    shown = run(user / "python", "-c", ON_A_LESSER_CPU, *hidden, **without_compiler(user))
    packages = ("gradsmith_ops", "gradsmith_runtime", "my_ops")
    assert shown.strip() == " ".join(str((package, level)) for package in packages)


def test_the_sdist_installs(dist, gradsmith_wheel, tmp_path):
    programs = environment_with(tmp_path / "venv", gradsmith_wheel, *dist.glob("*.tar.gz"))
    assert run(programs / "python", "-c", USE, **without_compiler(programs)) == "0.0\n"


def test_an_editable_install_follows_the_definitions(developer, project):
    pip(developer, "install", "--editable", f"{project}[test]")
    assert "3 passed" in run(developer / "pytest", cwd=project)
    (project / "ops.yaml").write_text("- {op: snake, args: (Tensor x), formula: x + 7}")
    run(developer / "gradsmith", "generate", cwd=project)
    assert (
        run(developer / "python", "-c", "import my_ops; print(my_ops.snake(1.0).item())") == "8.0\n"
    )


def test_a_stale_package_makes_no_wheel_and_one_without_c_a_pure_one(developer, project):
    (project / "ops.yaml").write_text("- op: twice\n  args: (Tensor x)\n  invoke: add(x, x)\n")
    build = (developer / "hatchling", "build", "--target", "wheel")
    refused = subprocess.run(build, cwd=project, capture_output=True, text=True, check=False)
    assert (refused.returncode, "generate --check" in refused.stderr) == (1, True)
    run(developer / "gradsmith", "generate", cwd=project)
    run(*build, cwd=project)
    assert os.listdir(project / "dist") == ["my_ops-0.1.0-py3-none-any.whl"]


def test_a_wheel_may_be_limited_to_this_machines_level(developer, project):
    build = (developer / "hatchling", "build", "--target", "wheel")
    run(*build, cwd=project, GRADSMITH_WHEEL_LEVELS="native")
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as archive:
        (binary,) = (name for name in archive.namelist() if "_build" in name)
    assert f"-{binaries.cpu_levels()[0]}." in binary


def test_the_package_may_be_part_of_a_library(developer, project):
    shutil.rmtree(project / "src/my_ops")
    (project / "src/my_ops").mkdir()
    (project / "src/my_ops/__init__.py").write_text("from .fast import snake\n")
    settings = project / "pyproject.toml"
    settings.write_text(settings.read_text().replace('out = "src/my_ops', 'out = "src/my_ops/fast'))
    run(developer / "gradsmith", "generate", cwd=project)
    run(developer / "hatchling", "build", "--target", "wheel", cwd=project)
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as archive:
        archive.extractall(project / "unpacked")
    bare = without_compiler(developer)
    assert run(developer / "python", "-c", USE, cwd=project / "unpacked", **bare) == "0.0\n"


def test_the_workflows_steps_pass(project, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    path = f"{tmp_path / 'venv/bin'}{os.pathsep}{os.environ['PATH']}"
    steps = yaml.safe_load((project / ".github/workflows/ci.yml").read_bytes())["jobs"]["test"][
        "steps"
    ]
    scripts = [step["run"] for step in steps if "run" in step]
    shown = "".join(run("bash", "-ec", script, cwd=project, PATH=path) for script in scripts)
    assert "is current" in shown
    assert "3 passed" in shown
    assert len(list(project.glob("dist/my_ops-*.whl"))) == 1
