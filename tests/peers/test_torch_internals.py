"""What the bridge relies on in PyTorch's private names. A new PyTorch should fail here first."""

import re
from pathlib import Path

import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from gradsmith_bridges.for_torch import internals

X = torch.ones(2)


def seen_under(transform, question):
    answers = []
    transform(lambda x: answers.append(question(x)) or x + 1)(X)
    return answers[0]


def test_no_other_module_uses_a_private_name():
    for path in Path(internals.__file__).parent.glob("*.py"):
        found = re.findall(
            r"\b(?:torch|forward_ad|Tensor)(?:\.\w+)*\._[a-zA-Z]\w*", path.read_text()
        )
        assert bool(found) == (path.name == "internals.py"), (path.name, found)


def test_modes_and_transforms_are_noticed():
    assert not (internals.is_watched() or internals.is_transforming() or internals.is_capturing())
    for mode in (FlopCounterMode(display=False), torch.device("cpu")):
        with mode:
            assert internals.is_watched() and not internals.is_capturing()
    assert seen_under(func.vmap, lambda _: internals.is_watched() and internals.is_transforming())
    assert seen_under(make_fx, lambda _: internals.is_watched() and internals.is_capturing())


def test_values_can_be_read_beneath_transforms_but_not_tracers():
    def largest(x):
        with internals.without_transforms():
            return int(func.debug_unwrap(x).max())

    assert seen_under(func.vmap, largest) == 1
    assert not seen_under(func.vmap, lambda _: internals.is_recording())
    assert seen_under(make_fx, lambda _: internals.is_recording())


def test_storage_and_views():
    assert internals.has_storage(X) and not seen_under(func.vmap, internals.has_storage)
    assert internals.is_view(X[0]) and not internals.is_view(X)
    assert Path(internals.LIBRARY_PATH).is_file()


def test_tangents():
    assert not internals.is_in_dual_level() and not internals.has_tangent(X)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(X, X)
        assert internals.is_in_dual_level() and internals.may_have_tangents()
        assert internals.has_tangent(dual)
        for shed in (internals.without_tangent, func.vmap(internals.without_tangent)):
            assert not internals.has_tangent(shed(dual))
        with internals.set_forward_mode(False):
            doubled = dual * 2
        assert not internals.has_tangent(doubled)


def test_going_round_autograd_and_its_checks():
    class Tripled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: 3 * grad)

    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(internals.unchecked_apply(Tripled)(x), x) == (3,)
    with internals.below_autograd():
        assert not (x * 2).requires_grad
