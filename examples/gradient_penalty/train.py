"""Trains a small classifier twice: as it is, and with a penalty on its slope by the input.

The penalty is made of a gradient, so training on it takes second derivatives of the custom op.
"""

from pathlib import Path

import numpy as np

import gradsmith as gs

ops = gs.load_ops(Path(__file__).with_name("ops.yaml"))

WIDTH, STEPS, LEARNING_RATE = 16, 400, 0.1


class Net:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.parameters = [
            gs.tensor(start, requires_grad=True)
            for start in (
                random.normal(size=(2, WIDTH)),
                random.normal(size=WIDTH),
                np.ones(WIDTH),
                np.zeros(WIDTH),
            )
        ]

    def scores_and_slopes(self, points: gs.Tensor) -> tuple[gs.Tensor, gs.Tensor]:
        """Each point's score, and the squared length of that score's gradient by the point."""
        weight, bias, alpha, readout = self.parameters
        scores = ops.snake(points @ weight + bias, alpha) @ readout
        (gradient,) = gs.grad(scores.sum(), points, create_graph=True)
        assert gradient is not None
        return scores, gs.sum(gradient**2, axis=1)


def rings(seed: int, count: int = 200) -> tuple[gs.Tensor, gs.Tensor]:
    """Points on two noisy rings, labelled -1 and 1."""
    random = np.random.default_rng(seed)
    labels = random.choice([-1.0, 1.0], count)
    radius = 1 + 0.5 * labels + random.normal(scale=0.15, size=count)
    angle = random.uniform(0, 2 * np.pi, count)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return gs.tensor(points, requires_grad=True), gs.tensor(labels)


def train(penalty: float) -> Net:
    net, (points, labels) = Net(), rings(seed=1)
    for _ in range(STEPS):
        scores, slopes = net.scores_and_slopes(points)
        loss = gs.softplus(-labels * scores).mean() + penalty * slopes.mean()
        gradients = gs.grad(loss, net.parameters)
        with gs.no_grad():
            for parameter, gradient in zip(net.parameters, gradients, strict=True):
                assert gradient is not None
                parameter -= LEARNING_RATE * gradient
    return net


def main() -> None:
    points, labels = rings(seed=2)
    for penalty in (0.0, 0.03):
        scores, slopes = train(penalty).scores_and_slopes(points)
        accuracy = np.mean(scores.numpy() * labels.numpy() > 0)
        print(f"penalty {penalty:.2f}: accuracy {accuracy:.3f}, squared slope {slopes.mean():.2f}")


if __name__ == "__main__":
    main()
