"""Trains a small network with a custom activation on handwritten digits. Run it by `make demo`."""

import sys

import digit_ops  # generated from ops.yaml
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gradsmith as gs

EPOCHS, BATCH, HIDDEN, LEARNING_RATE = 30, 32, 64, 0.1
REQUIRED_ACCURACY = 0.95


def main() -> int:
    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        (images / 16).astype(np.float32), labels, test_size=0.25, random_state=0, stratify=labels
    )
    one_hot = np.eye(10, dtype=np.float32)
    random = np.random.default_rng(0)
    starts = (
        random.normal(0, 64**-0.5, (64, HIDDEN)),
        np.zeros(HIDDEN),
        np.ones(HIDDEN),
        random.normal(0, HIDDEN**-0.5, (HIDDEN, 10)),
        np.zeros(10),
    )
    parameters = [gs.tensor(start, gs.float32, requires_grad=True) for start in starts]
    w1, b1, alpha, w2, b2 = parameters

    def predict(x: gs.TensorLike) -> gs.Tensor:
        hidden: gs.Tensor = digit_ops.snake(gs.matmul(x, w1) + b1, alpha)
        return hidden @ w2 + b2

    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.array_split(random.permutation(len(train_x)), len(train_x) // BATCH):
            loss = digit_ops.softmax_loss(predict(train_x[batch]), one_hot[train_y[batch]]).mean()
            gradients = gs.grad(loss, parameters)
            with gs.no_grad():
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter -= LEARNING_RATE * gradient
            losses.append(loss.item())
        if epoch % 5 == 0:
            print(f"epoch {epoch:2}: loss {np.mean(losses):.4f}")

    with gs.no_grad():
        accuracy = np.mean(predict(test_x).numpy().argmax(axis=1) == test_y)
    print(f"accuracy on {len(test_y)} held-out images: {accuracy:.1%}")
    return 0 if accuracy >= REQUIRED_ACCURACY else 1


if __name__ == "__main__":
    sys.exit(main())
