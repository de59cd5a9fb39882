"""Layers, optimizers and whole training runs against PyTorch, from the same weights."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs
from support.examples import load_example

torch = pytest.importorskip("torch")
torch_models = pytest.importorskip("benchmarks.torch_models")
functional = torch.nn.functional


def assert_follows(example, model, peer, data):
    model.load_state_dict(peer.state_dict())
    optimizer = gs.optim.Adam(model.parameters(), example.LEARNING_RATE)
    batches = [example.batch_for(step, data) for step in range(50)]
    losses = [example.train_step(model, optimizer, batch) for batch in batches]
    peer_optimizer = torch.optim.Adam(peer.parameters(), example.LEARNING_RATE)
    expected = []
    for inputs, targets in batches:
        peer_optimizer.zero_grad()
        logits = peer(torch.tensor(inputs)).flatten(0, -2)
        loss = functional.cross_entropy(logits, torch.tensor(targets).flatten())
        loss.backward()
        peer_optimizer.step()
        expected.append(loss.item())
    print(f"largest difference of losses: {np.abs(np.subtract(losses, expected)).max():.1e}")
    assert_allclose(losses, expected, rtol=0, atol=1e-3)
    assert losses[-1] < 0.6 * losses[0]


def test_the_convnet_follows_pytorch():
    example = load_example("convnet")
    torch.manual_seed(0)
    assert_follows(
        example, example.ConvNet(dropout=0), torch_models.ConvNet(), example.load_data()[0]
    )


def test_the_transformer_follows_pytorch():
    example = load_example("transformer")
    torch.manual_seed(0)
    assert_follows(
        example, example.Transformer(dropout=0), torch_models.Transformer(), example.load_text()
    )


LAYERS = [
    ("Linear", (6, 3), {}),
    ("Linear", (6, 3), {"bias": False}),
    ("Embedding", (5, 3), {}),
    ("Embedding", (5, 3), {"padding_idx": -2}),
    ("LayerNorm", (6,), {}),
    ("LayerNorm", ((5, 6),), {"eps": 0.1, "bias": False}),
    ("LayerNorm", (6,), {"elementwise_affine": False}),
    ("RMSNorm", (6,), {}),
    ("RMSNorm", ((5, 6),), {"eps": 0.1}),
    ("Conv2d", (4, 3, 3), {}),
    ("Conv2d", (4, 6, (2, 3)), {"stride": (2, 1), "padding": (1, 2), "dilation": 2, "groups": 2}),
    ("Conv2d", (4, 4, (2, 4)), {"padding": "same", "groups": 4, "bias": False}),
    ("Conv2d", (4, 2, 2), {"padding": "valid"}),
    ("MaxPool2d", (2,), {}),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}),
    ("Dropout", (0,), {}),
    ("Dropout", (1,), {}),
    ("GELU", ("tanh",), {}),
    ("LeakyReLU", (0.2,), {}),
    *((name, (), {}) for name in ("Flatten", "GELU", "ReLU", "SiLU", "Sigmoid", "Tanh")),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-11)])
@pytest.mark.parametrize(("name", "arguments", "options"), LAYERS)
def test_layer(name, arguments, options, dtype, tolerance):
    torch.manual_seed(0)
    peer = getattr(torch.nn, name)(*arguments, **options).to(getattr(torch, dtype))
    layer = getattr(gs.nn, name)(*arguments, **options).to(dtype)
    assert list(layer.state_dict()) == list(peer.state_dict())
    for param in peer.parameters():
        torch.nn.init.normal_(param)
    layer.load_state_dict(peer.state_dict())
    if name == "Embedding":
        peer_x = torch.randint(5, (4, 6))
    else:
        peer_x = torch.randn(2, 4, 5, 6, dtype=getattr(torch, dtype), requires_grad=True)
    x = gs.tensor(peer_x.detach().numpy(), requires_grad=peer_x.requires_grad)
    y, peer_y = layer(x), peer(peer_x)
    seed = torch.randn_like(peer_y)
    y.backward(seed.numpy())
    peer_y.backward(seed)
    leaves = zip([x, *layer.parameters()], [peer_x, *peer.parameters()], strict=True)
    for ours, theirs in [(y, peer_y), *((a.grad, b.grad) for a, b in leaves if b.requires_grad)]:
        assert_allclose(ours.numpy(), theirs.detach().numpy(), tolerance, tolerance, strict=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Linear", (50, 4000)),
        ("Conv2d", (4, 4000, 3, 1, 0, 1, 2)),
        ("Embedding", (400, 50)),
        ("LayerNorm", (3,)),
        ("RMSNorm", (3,)),
    ],
)
def test_initial_values_have_the_same_distribution(name, arguments):
    torch.manual_seed(0)
    gs.manual_seed(0)
    state = getattr(gs.nn, name)(*arguments).state_dict()
    for key, value in getattr(torch.nn, name)(*arguments).state_dict().items():
        ours, theirs = (
            np.quantile(x.numpy(), [0.02, 0.25, 0.75, 0.98]) for x in (state[key], value)
        )
        assert_allclose(ours, theirs, rtol=0.15)


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"eps": 0.1, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.9), "eps": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"betas": (0.9, 0.5), "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.5, "amsgrad": True, "maximize": True}),
]


def parameter_pairs(dtype):
    random = np.random.default_rng(0)
    arrays = [np.array(random.standard_normal(shape), dtype) for shape in ((7, 9), (3,), ())]
    return [*map(gs.nn.Parameter, arrays)], [torch.tensor(x, requires_grad=True) for x in arrays]


def set_gradients(seed, params, peers):
    random = np.random.default_rng(seed)
    for param, peer in zip(params, peers, strict=True):
        grad = np.array(random.standard_normal(param.shape), param.dtype)
        param.grad, peer.grad = gs.tensor(grad), torch.tensor(grad)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizer(name, options, dtype, tolerance):
    def make(library, tensors):
        groups = [{"params": tensors[:1]}, {"params": tensors[1:], "lr": 0.05}]
        return getattr(library.optim, name)(groups, **options)

    params, peers = parameter_pairs(dtype)
    optimizer, peer_optimizer = make(gs, params), make(torch, peers)
    for step in range(30):
        set_gradients(step, params, peers)
        if step % 3 == 0:
            params[1].grad = peers[1].grad = None
        if step == 20:  # go on from PyTorch's own saved state
            optimizer = make(gs, params)
            optimizer.load_state_dict(peer_optimizer.state_dict())
        optimizer.step()
        peer_optimizer.step()
        for param, peer in zip(params, peers, strict=True):
            assert_allclose(param.numpy(), peer.detach().numpy(), tolerance, tolerance)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("clip_grad_norm_", (0.5, order)) for order in (2, 1, 3.5, math.inf)),
        ("clip_grad_norm_", (100,)),
        ("clip_grad_value_", (0.5,)),
    ],
)
def test_clipping(name, arguments):
    params, peers = parameter_pairs("float64")
    set_gradients(0, params, peers)
    norm = getattr(gs.nn.utils, name)(params, *arguments)
    peer_norm = getattr(torch.nn.utils, name)(peers, *arguments)
    assert norm is peer_norm is None or norm.item() == pytest.approx(peer_norm.item())
    for param, peer in zip(params, peers, strict=True):
        assert_allclose(param.grad.numpy(), peer.grad.numpy())
