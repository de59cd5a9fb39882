"""The curve-fitting and gradient-penalty examples run, and get the right answers."""

import re
import runpy
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def printed_numbers(script, capsys):
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    return [[float(number) for number in re.findall(r"\d+\.\d+", line)] for line in lines]


def test_the_fit_is_the_one_that_scipy_finds_alone(capsys):
    values, errors, truth = np.transpose(printed_numbers("curve_fit/fit.py", capsys)[:4])

    def curve(t, height, offset, rate, shape):
        return height / (1 + np.exp(offset - rate * t)) ** (1 / shape)

    t = np.linspace(1, 15, 200)
    measured = curve(t, *truth) + np.random.default_rng(0).normal(scale=5, size=t.shape)
    expected, covariance = curve_fit(curve, t, measured, truth)
    assert_allclose(values, expected, atol=2e-4)
    assert_allclose(errors, np.sqrt(np.diag(covariance)), atol=2e-4)
    assert (abs(values - truth) < 3 * errors).all()


def test_the_penalty_flattens_the_net_and_keeps_its_accuracy(capsys):
    (_, plain_accuracy, plain_slope), (_, accuracy, slope) = printed_numbers(
        "gradient_penalty/train.py", capsys
    )
    assert min(plain_accuracy, accuracy) > 0.95
    assert slope < plain_slope / 2
