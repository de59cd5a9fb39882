"""The ops of examples/indexed/more_ops.yaml agree with NumPy. `make check` verifies them."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gradsmith as gs
from support.examples import EXAMPLES
from support.op_checks import as_list, assert_same
from support.unoptimised import unoptimised

DEFINITIONS = EXAMPLES / "indexed" / "more_ops.yaml"


def tent(at, length):
    """The bilinear weight of each place on an axis."""
    return np.maximum(0, 1 - abs(at[..., None] - np.arange(length)))


def roi_align(image, boxes, size, samples):
    steps = (np.arange(size * samples) + 0.5) / (size * samples)
    at = boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * steps - 0.5
    rows, columns = (tent(at[:, k].clip(0, n - 1), n) for k, n in enumerate(image.shape[1:]))
    fine = np.einsum("bmh,bnw,chw->bcmn", rows, columns, image)
    return fine.reshape(*fine.shape[:2], size, samples, size, samples).mean((3, 5))


def nearest_neighbours(queries, points, k):
    squares = ((queries[:, None] - points) ** 2).sum(-1)
    return np.sort(squares)[:, :k], np.argsort(squares)[:, :k]


def hash_grid(points, table, coarsest):
    levels = []
    for level, rows in enumerate(table):
        cells = coarsest * 2**level
        corners = np.arange(cells + 1)
        grid = rows[(corners[:, None] ^ corners * 2654435761) % len(rows)]
        levels.append(np.einsum("pa,pb,abf->pf", *tent(points.T * cells, cells + 1), grid))
    return np.stack(levels, 1)


def deformable_conv(x, offset, w):
    r, s, i, j = np.indices(offset[:, :, 0].shape)
    rows = tent(i + r - w.shape[2] // 2 + offset[:, :, 0], x.shape[1])
    columns = tent(j + s - w.shape[3] // 2 + offset[:, :, 1], x.shape[2])
    return np.einsum("rsijh,rsijw,chw,ocrs->oij", rows, columns, x, w, optimize=True)


def cost_volume(first, second, reach):
    padded = np.pad(second, [(0, 0), (reach, reach), (reach, reach)])
    return (first[:, None, None] * sliding_window_view(padded, first.shape[1:], (1, 2))).mean(0)


def segment_softmax(score, dst, nodes):
    return np.exp(score) / ((dst[:, None] == dst) @ np.exp(score))


def max_pool(x, size, stride, p):
    padded = np.pad(x, [(0, 0), (p, p), (p, p)], constant_values=-np.inf)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride].max((3, 4))


def lennard_jones(position, box, sigma, cutoff):
    gaps = np.array([a - b for a, b in itertools.combinations(position, 2)])
    r = np.linalg.norm((gaps + box / 2) % box - box / 2, axis=1)
    return (4 * ((sigma / r) ** 12 - (sigma / r) ** 6))[r < cutoff].sum()


def embedding_bag(table, ids, offsets, weight, padding):
    rows = table[ids] * ((ids != padding) * (1 if weight is None else weight))[:, None]
    return np.array([bag.sum(0) for bag in np.split(rows, offsets[1:])])


def splat(image, flow):
    rows, columns = map(tent, np.indices(image.shape[1:]) + flow, image.shape[1:])
    return np.einsum("ijm,ijn,cij->cmn", rows, columns, image)


rng = np.random.default_rng(0)
normal = rng.standard_normal
LATTICE = np.indices((3, 3, 3)).reshape(3, -1).T + 0.1 * normal((27, 3))
BAGS = normal((11, 9)), rng.integers(-1, 11, 40), np.array([0, 3, 3, 20, 39])
CALLS = [
    (roi_align, normal((3, 9, 11)), rng.uniform(0, 5, (5, 4)) + np.array([-1, -1, 5, 7]), 3, 2),
    (nearest_neighbours, normal((19, 3)), normal((150, 3)), 5),
    (hash_grid, rng.random((33, 2)), normal((3, 37, 2)), 3),
    (deformable_conv, normal((3, 7, 9)), 2 * normal((3, 2, 2, 7, 9)), normal((5, 3, 3, 2))),
    (cost_volume, normal((5, 6, 17)), normal((5, 6, 17)), 2),
    (segment_softmax, 5 * normal((60, 3)), rng.integers(20, size=60), 25),
    (max_pool, normal((2, 9, 20)) - 3, 3, 2, 1),
    (lennard_jones, LATTICE, np.array([3.0, 3.1, 3.2]), 0.8, 1.5),
    (embedding_bag, *BAGS, normal(40), -1),
    (embedding_bag, *BAGS, None, -1),
    (splat, normal((2, 7, 10)), 2 * normal((2, 7, 10))),
]


@pytest.fixture(scope="module")
def ops():
    in_float64 = DEFINITIONS.read_text().replace("  layout:", "  dtypes: [float64]\n  layout:")
    with unoptimised():
        return gs.define_ops(in_float64)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_values_and_slopes_agree_with_numpy(ops, call):
    reference, *arguments = call
    op = getattr(ops, reference.__name__)
    assert_same(op(*arguments), reference(*arguments))
    for at, x in enumerate(arguments):
        if isinstance(x, np.ndarray) and x.dtype == float:

            def first_output(function, value, at=at):
                return as_list(function(*arguments[:at], value, *arguments[at + 1 :]))[0]

            leaf, step = gs.tensor(x, requires_grad=True), 1e-7 * normal(x.shape)
            change = (first_output(reference, x + step) - first_output(reference, x - step)) / 2
            weight = normal(change.shape)
            (gradient,) = gs.grad(first_output(op, leaf), leaf, weight)
            assert np.vdot(gradient, step) == pytest.approx(np.vdot(weight, change), 1e-5, 1e-13)
