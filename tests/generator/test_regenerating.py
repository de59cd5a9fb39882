"""What runs of a package is all old or all new, or the import fails and says what to do."""

import itertools
import os
import py_compile
import re
import shutil
import uuid
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path

import pytest

import gradsmith as gs
from gradsmith_codegen.importing import import_folder
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.toolchain import kernel_sources
from support.command_line import generate
from support.releases import RELEASES
from support.tensors import leaf

SQUARE, CUBE = "x * x", "x * x * x"
# At 3: the value, the kernel's gradient, the recorded gradient, and that of an op in another file.
RESULTS = {SQUARE: (9, 6, 6, 2), CUBE: (27, 27, 27, 3)}
ADVICE = r"`gradsmith generate`|generate it again"


def regenerate(formula, *options):
    Path("yaml").mkdir(exist_ok=True)
    Path("yaml/power.yaml").write_text(
        f"- op: power\n  args: (Tensor x)\n  dtypes: [float64]\n  formula: {formula}\n"
        "- backward_op: same_grad\n  forward: same (Tensor x) -> Tensor(out)\n"
        "  args: (Tensor out_grad)\n  output: Tensor(x_grad)\n"
        f"  invoke: out_grad * {formula.count('x')}\n"
    )
    # The code for this file holds the backward entry of the other.
    Path("yaml/same.yaml").write_text(
        "- {op: same, args: (Tensor x), invoke: x * 1, backward: same_grad}\n"
    )
    return generate("yaml", "--out", "my_ops", *options)


def imported():
    return import_folder(Path("my_ops"), f"ops_{uuid.uuid4().hex}")


def results(ops):
    x = leaf(3)
    slopes = (gs.grad(ops.power(x), x, create_graph=flag)[0].item() for flag in (False, True))
    return ops.power(x).item(), *slopes, gs.grad(ops.same(x), x)[0].item()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("start", ["built", "unbuilt", "of the first release"])
def test_generate_is_cut_short_after_each_rename(monkeypatch, start):
    options = () if start == "built" else ("--no-build",)
    assert regenerate(CUBE).status == 0  # fills the cache, so only the package sees renames
    rename = Path.replace
    for allowed in itertools.count():
        shutil.rmtree("my_ops")
        if start == "of the first release":
            shutil.copytree(RELEASES[0] / "stored_ops", "my_ops")
        else:
            assert regenerate(SQUARE, *options).status == 0
        renames = itertools.count()

        def rename_or_stop(*paths, renames=renames, allowed=allowed):
            if next(renames) == allowed:
                raise KeyboardInterrupt
            return rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", rename_or_stop)
            if regenerate(CUBE, *options).status == 0:
                break
        try:
            assert results(imported()) in RESULTS.values()
        except (ImportError, gs.BuildError) as error:
            assert re.search(ADVICE, str(error))
    assert allowed > 4
    assert results(imported()) == RESULTS[CUBE]


def test_a_late_import_does_not_take_newer_files():
    regenerate(SQUARE)
    ops = imported()
    regenerate("exp(x)")  # it saves its output, so its rule is another
    assert results(ops) == RESULTS[SQUARE]
    with pytest.raises(ImportError, match="restart the program"):
        import_module(f"{ops.__name__}._frameworks.power_rules")


@pytest.mark.parametrize("path", ["ops/_power.py", "ops/_same.py", "gradsmith.json"])
def test_a_file_of_another_run_is_refused(path):
    regenerate(SQUARE)
    old = Path("my_ops", path).read_bytes()
    regenerate(CUBE)
    Path("my_ops", path).write_bytes(old)
    with pytest.raises(ImportError, match=ADVICE):
        imported()


def test_c_of_another_run_is_not_compiled():
    regenerate(SQUARE, "--no-build")
    old = Path("my_ops/csrc/power.c").read_bytes()
    regenerate(f"{CUBE} + {uuid.uuid4().int % 10**9}", "--no-build")
    Path("my_ops/csrc/power.c").write_bytes(old)
    with pytest.raises(gs.BuildError, match=r"power\.c .* generate it again"):
        imported()


def test_a_checkout_with_other_line_ends_runs():
    regenerate(f"{SQUARE} + 0.{uuid.uuid4().int % 10**9} * 1e-99", "--no-build")
    for path in Path("my_ops").rglob("*.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert results(imported()) == RESULTS[SQUARE]


def test_cached_code_of_another_run_is_refused_and_dropped():
    regenerate(SQUARE)
    source = Path("my_ops/ops/_same.py").absolute()
    cached = Path(cache_from_source(source))
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    old, status = cached.read_bytes(), source.stat()
    regenerate(CUBE)
    # As after a checkout within the second, of a file of the same size.
    cached.write_bytes(old)
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ImportError, match=ADVICE):
        imported()
    assert results(imported()) == RESULTS[CUBE]


def test_a_binary_is_not_current_once_our_headers_change(monkeypatch):
    regenerate(SQUARE)
    before = package_of(imported()).sources.digest
    assert list(Path("my_ops/_build").glob(f"*{before}*"))
    changed = kernel_sources.headers() | {"gs_passes.h": b"#error the new header\n"}
    monkeypatch.setattr(kernel_sources, "headers", lambda: changed)
    with pytest.raises(gs.BuildError, match="the new header"):
        imported()
