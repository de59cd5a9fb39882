"""One whole training step: forward, loss, backward and Adam."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import cycle
from types import ModuleType
from typing import Any

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, Settings
from ..timing import Array, Step

Batch = tuple[Array, Array]

_PERCEPTRON, _CONVNET, _TRANSFORMER = "perceptron", "convnet", "transformer"
_INPUTS, _HIDDEN, _CLASSES = 64, 128, 10
_PERCEPTRON_BATCH = 64
# Too many to learn by heart, after which the gradients would be subnormal and slow.
_BATCHES = 256
_CHECKED_STEPS = 10


def run(settings: Settings) -> list[Table]:
    cases = [_perceptron(), _convnet(), _transformer()]
    rows = measure(cases, settings.frameworks(EAGER), settings)
    caption = (
        "One step of cross-entropy training with Adam in float32, from the same weights. PyTorch "
        "uses its own layers and its default Adam. The last two are those of "
        "`examples/convnet` and `examples/transformer`, without dropout."
    )
    return [Table(caption, "µs", rows)]


def _perceptron() -> Case:
    random = np.random.default_rng(0)
    inputs = random.standard_normal((_BATCHES, _PERCEPTRON_BATCH, _INPUTS), np.float32)
    labels = random.integers(_CLASSES, size=(_BATCHES, _PERCEPTRON_BATCH))
    label = f"{_INPUTS}-{_HIDDEN}-{_CLASSES} network, batch {_PERCEPTRON_BATCH}"
    return _case(label, _PERCEPTRON, list(zip(inputs, labels, strict=True)))


def _convnet() -> Case:
    random, batch = np.random.default_rng(0), _example(_CONVNET).BATCH
    images = random.random((_BATCHES, batch, 1, 8, 8), np.float32)
    labels = random.integers(_CLASSES, size=(_BATCHES, batch))
    label = f"convolutional network, batch {batch} of 8 x 8"
    return _case(label, _CONVNET, list(zip(images, labels, strict=True)))


def _transformer() -> Case:
    example = _example(_TRANSFORMER)
    text = example.load_text()
    batches = [example.batch_for(step, text) for step in range(_BATCHES)]
    label = f"transformer, batch {example.BATCH} of {example.CONTEXT} tokens"
    return _case(label, _TRANSFORMER, [(ids, following.ravel()) for ids, following in batches])


def _case(label: str, network: str, batches: Sequence[Batch]) -> Case:
    state = _gradsmith_model(network).state_dict()
    weights = {name: np.array(value) for name, value in state.items()}
    builders = {GRADSMITH: _gradsmith, EAGER: _eager}
    return Case(label, builders, (network, weights, batches), ["the loss"], _CHECKED_STEPS)


def _example(network: str) -> ModuleType:
    return import_module(f"examples.{network}.train")


def _gradsmith_model(network: str) -> Any:
    from gradsmith import manual_seed, nn

    manual_seed(0)
    if network == _TRANSFORMER:
        return _example(network).Transformer(dropout=0)
    if network == _CONVNET:
        return _example(network).ConvNet(dropout=0)
    return nn.Sequential(nn.Linear(_INPUTS, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _CLASSES))


def _gradsmith(network: str, weights: Mapping[str, Array], batches: Sequence[Batch]) -> Step:
    import gradsmith as gs

    return _training_step(gs, gs.cross_entropy, _gradsmith_model(network), weights, batches)


def _eager(network: str, weights: Mapping[str, Array], batches: Sequence[Batch]) -> Step:
    from ..torch_models import ConvNet, Transformer, perceptron

    torch = steps.import_torch()
    examples = {_CONVNET: ConvNet, _TRANSFORMER: Transformer}
    model = examples[network]() if network in examples else perceptron(_INPUTS, _HIDDEN, _CLASSES)
    return _training_step(torch, torch.nn.functional.cross_entropy, model, weights, batches)


def _training_step(
    library: ModuleType,
    cross_entropy: steps.Function,
    model: Any,
    weights: Mapping[str, Array],
    batches: Sequence[Batch],
) -> Step:
    model.load_state_dict({name: library.tensor(value) for name, value in weights.items()})
    optimizer = library.optim.Adam(model.parameters())
    feed = cycle([(library.tensor(inputs), library.tensor(labels)) for inputs, labels in batches])

    def step() -> Sequence[Any]:
        inputs, labels = next(feed)
        optimizer.zero_grad()
        logits = model(inputs)
        if logits.ndim > 2:
            logits = logits.reshape(-1, logits.shape[-1])
        loss = cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        return [loss]

    return step
