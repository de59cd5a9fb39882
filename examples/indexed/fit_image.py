"""Paints a photograph with Gaussian blobs, which move and change colour to raise the SSIM.

The photograph is scikit-learn's china.jpg, by danielbuechele, under CC BY 2.0.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import gradsmith as gs

ops = gs.load_ops(Path(__file__).with_name("ops.yaml"))

PIXELS_PER_BLOB = 10
WINDOW = gs.softmax(-0.5 * (np.arange(-5, 6, dtype=np.float32) / 1.5) ** 2)


def paint(centres: gs.Tensor, colours: gs.Tensor, height: int, width: int) -> gs.Tensor:
    """Each pixel is the mean of the colours, weighted by a Gaussian of the distance to each."""
    pixels = np.indices((height, width), np.float32).reshape(2, -1).T
    with_ones = gs.concat([colours, gs.ones_like(colours[:, :1])], axis=1)
    sums: gs.Tensor = ops.gauss_sum(pixels, centres, with_ones, gamma=0.3)
    return (sums[:, :3] / (sums[:, 3:] + 1e-12)).T.reshape(3, height, width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="fit_image.png")
    parser.add_argument("--width", type=int, default=120)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()

    width, height = options.width, options.width * 2 // 3
    photograph = Image.fromarray(load_sample_image("china.jpg")).resize((width, height))
    target = np.asarray(photograph, np.float32).transpose(2, 0, 1) / 255
    random, count = np.random.default_rng(0), height * width // PIXELS_PER_BLOB
    centres = gs.tensor(random.random((count, 2)) * [height, width], "float32", requires_grad=True)
    colours = gs.tensor(random.uniform(0.2, 0.8, (count, 3)), "float32", requires_grad=True)
    optimizers = [gs.optim.Adam([centres], lr=0.2), gs.optim.Adam([colours], lr=0.04)]

    panels = []
    for step in range(options.steps + 1):
        image = paint(centres, colours, height, width)
        similarity = ops.ssim(image, target, WINDOW).mean()
        if step in (0, options.steps):
            print(f"SSIM after {step} steps: {similarity.item():.3f}")
            panels.append(image.numpy())
        (-similarity).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    picture = np.concatenate([*panels, target], axis=2).transpose(1, 2, 0)
    picture = picture.repeat(2, axis=0).repeat(2, axis=1)
    Image.fromarray((255 * picture.clip(0, 1)).round().astype(np.uint8)).save(options.out)


if __name__ == "__main__":
    main()
