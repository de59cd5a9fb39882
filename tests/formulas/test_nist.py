"""NIST's nonlinear regression problems (StRD), fitted by SciPy with derived gradients."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

import gradsmith as gs

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "nist"

pytestmark = pytest.mark.skipif(
    not DATA.is_dir(), reason="NIST's .dat files are not in ../shared/data/nist, beside the repo"
)

MODELS = {
    "Bennett5": "b1 * (b2 + x)**(-1 / b3)",
    "BoxBOD Misra1a": "b1 * (1 - exp(-b2 * x))",
    "Chwirut1 Chwirut2": "exp(-b1 * x) / (b2 + b3 * x)",
    "DanWood": "b1 * x**b2",
    "ENSO": "b1 + b2 * cos(2 * pi * x / 12) + b3 * sin(2 * pi * x / 12)"
    " + b5 * cos(2 * pi * x / b4) + b6 * sin(2 * pi * x / b4)"
    " + b8 * cos(2 * pi * x / b7) + b9 * sin(2 * pi * x / b7)",
    "Eckerle4": "b1 / b2 * exp(-0.5 * ((x - b3) / b2)**2)",
    "Gauss1 Gauss2 Gauss3": "b1 * exp(-b2 * x) + b3 * exp(-(x - b4)**2 / b5**2)"
    " + b6 * exp(-(x - b7)**2 / b8**2)",
    "Hahn1 Thurber": "(b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)",
    "Kirby2": "(b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2)",
    "Lanczos1 Lanczos2 Lanczos3": "b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)",
    "MGH09": "b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4)",
    "MGH10": "b1 * exp(b2 / (x + b3))",
    "MGH17": "b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5)",
    "Misra1b": "b1 * (1 - (1 + b2 * x / 2)**-2)",
    "Misra1c": "b1 * (1 - (1 + 2 * b2 * x)**-0.5)",
    "Misra1d": "b1 * b2 * x * (1 + b2 * x)**-1",
    "Nelson": "b1 - b2 * x1 * exp(-b3 * x2)",
    "Rat42": "b1 / (1 + exp(b2 - b3 * x))",
    "Rat43": "b1 / (1 + exp(b2 - b3 * x))**(1 / b4)",
    "Roszman1": "b1 - b2 * x - atan(b3 / (x - b4)) / pi",
}
OPS = {name: names.split()[0].lower() for names in MODELS for name in names.split()}


@pytest.fixture(scope="module")
def ops():
    entries = []
    for names, formula in MODELS.items():
        variables = sorted(set(re.findall(r"\b(?:b\d|x\d?)\b", formula)))
        args = ", ".join(f"Tensor {name}" for name in variables)
        head = f"- op: {OPS[names.split()[0]]}\n  dtypes: [float64]\n"
        entries.append(f"{head}  args: ({args})\n  formula: {formula}\n")
    return gs.define_ops("".join(entries))


def test_every_problem_has_a_model():
    assert sorted(path.stem for path in DATA.glob("*.dat")) == sorted(OPS)
    assert len(OPS) == 27


@pytest.mark.parametrize("name", OPS)
def test_the_fit_reaches_the_certified_parameters(ops, name, record_property):
    lines = (DATA / f"{name}.dat").read_text().splitlines()
    table = [line.split()[2:] for line in lines[:60] if re.match(r"\s*b\d+ *=", line)]
    _, start, certified, _ = np.array(table, float).T
    y, *predictors = np.loadtxt(lines[60:]).T
    y = np.log(y) if name == "Nelson" else y
    model = getattr(ops, OPS[name])

    def residuals(parameters):
        return model(*parameters, *predictors).numpy() - y

    def jacobian(parameters):
        # With a copy of each parameter for each observation, one backward pass gives every row.
        copies = [gs.tensor(np.full_like(y, value), requires_grad=True) for value in parameters]
        return np.transpose(gs.grad(model(*copies, *predictors).sum(), copies))

    fit = least_squares(residuals, start, jacobian, method="lm", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    digits = -np.log10(np.max(abs(fit.x / certified - 1)))
    record_property("digits", float(digits))
    assert digits >= 6
