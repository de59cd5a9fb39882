"""Finds the rotation and shift that lay one cloud of points on another, by the chamfer distance.

The two are separate noisy samples of a spiral, so no point has a partner in the other.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

import gradsmith as gs

ops = gs.load_ops(Path(__file__).with_name("ops.yaml"))

TURN = Rotation.from_rotvec([20, -15, 45], degrees=True)
SHIFT = (0.4, -0.3, 0.2)
STEPS, PANEL = 150, 280


def spiral(random: np.random.Generator, count: int) -> NDArray[Any]:
    t = np.sqrt(random.random(count))
    curve = np.stack([t * np.cos(14 * t), 2 * t - 1.3, t * np.sin(14 * t)], axis=1)
    return random.normal(curve, scale=0.015)


def rotation(entries: gs.Tensor) -> gs.Tensor:
    """Cayley's transform, which gives a rotation for any skew-symmetric matrix."""
    skew = entries - entries.T
    return gs.solve(np.eye(3) - skew, np.eye(3) + skew)


def draw(fixed: NDArray[Any], clouds: list[NDArray[Any]]) -> Image.Image:
    """A panel for each cloud, with the fixed one behind it."""
    picture = Image.new("RGB", (PANEL * len(clouds), PANEL), "white")
    pen = ImageDraw.Draw(picture)
    for panel, cloud in enumerate(clouds):
        for points, colour in (fixed, "steelblue"), (cloud, "darkorange"):
            seen = points @ [[1, 0], [0, -0.8], [0, -0.6]]  # from an angle
            for place in PANEL * (seen / 3 + [panel + 0.45, 0.48]):
                pen.circle(tuple(place), 1, colour)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="align_clouds.png")
    parser.add_argument("--points", type=int, default=800)
    options = parser.parse_args()

    random = np.random.default_rng(0)
    fixed = spiral(random, options.points)
    moved = TURN.apply(spiral(random, options.points)) + SHIFT
    entries, shift = gs.zeros((3, 3), requires_grad=True), gs.zeros(3, requires_grad=True)
    optimizer = gs.optim.Adam([entries, shift], lr=0.02)

    clouds = []
    for step in range(STEPS + 1):
        cloud = (moved - shift) @ rotation(entries)
        distance = ops.chamfer(cloud, fixed)
        if step in (0, STEPS):
            print(f"chamfer distance after {step} steps: {distance.item():.4f}")
            clouds.append(cloud.numpy())
        optimizer.zero_grad()
        distance.backward()
        optimizer.step()

    error = Rotation.from_matrix(rotation(entries).numpy()) * TURN.inv()
    print(f"the rotation is off by {np.degrees(error.magnitude()):.2f} degrees")
    draw(fixed, clouds).save(options.out)


if __name__ == "__main__":
    main()
