"""Fits a growth curve with SciPy, which gets an exact Jacobian from the curve's formula."""

from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import gradsmith as gs

ops = gs.load_ops(Path(__file__).with_name("ops.yaml"))

NAMES = ("height", "offset", "rate", "shape")
TRUTH = (700.0, 5.0, 0.75, 1.3)
START = (100.0, 10.0, 1.0, 1.0)
NOISE = 5.0


def main() -> None:
    t = np.linspace(1, 15, 200)
    height, offset, rate, shape = TRUTH
    measured = height / (1 + np.exp(offset - rate * t)) ** (1 / shape)
    measured += np.random.default_rng(0).normal(scale=NOISE, size=t.shape)

    def residuals(parameters: gs.Tensor) -> gs.Tensor:
        return gs.subtract(ops.rat43(t, *parameters), measured)

    fit = least_squares(lambda p: residuals(gs.tensor(p)).numpy(), START, gs.jacobian(residuals))

    variance = 2 * fit.cost / (len(t) - len(START))
    errors = np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    for name, value, error, truth in zip(NAMES, fit.x, errors, TRUTH, strict=True):
        print(f"{name:>6} = {value:8.4f} +/- {error:.4f}  (true: {truth})")
    print(f"residual deviation {np.sqrt(variance):.3f}, after {fit.njev} Jacobians")


if __name__ == "__main__":
    main()
