"""Each rule of states that have subscripts, and the recurrences of the gallery."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import log_softmax

import gradsmith as gs
from support.definitions import sources
from support.tensors import leaf
from support.unoptimised import unoptimised

GALLERY = Path(__file__).parents[2] / "examples" / "indexed" / "recurrences.yaml"
random = np.random.default_rng(0)


@pytest.fixture(scope="module")
def ops():
    with unoptimised():
        return gs.load_ops(Path(__file__).with_name("rules.yaml"))


def from_gallery(name):
    [entry] = (entry for entry in yaml.safe_load(GALLERY.read_text()) if entry["op"] == name)
    with unoptimised():
        return getattr(gs.define_ops(yaml.safe_dump([entry | {"dtypes": ["float64"]}])), name)


def slopes(output, *inputs):
    return [x.tolist() for x in gs.grad(output.sum(), inputs)]


def test_a_tensor_start_lies_at_every_negative_step_and_gets_a_gradient(ops):
    x, first = leaf([[1], [2], [3]]), leaf([10])
    out = ops.delayed(x, first)
    assert out.tolist() == [[21], [22], [45]]
    assert slopes(out, x, first) == [[[3], [1], [1]], [8]]


def test_a_reduction_over_time_may_reuse_the_letter_of_the_step(ops):
    x, w = random.normal(size=(100, 3)), random.normal(size=(100, 2))
    states = (x[:, :, None] * w[:, None]).cumsum(0)
    out, spread = ops.centred(x, w)
    assert_allclose(out.numpy(), (states - states.mean(0)).sum(-1), atol=1e-12)
    assert_allclose(spread.numpy(), 100 * states.var(0).sum(-1))


@pytest.mark.parametrize("delay", [2**31 - 1, 2**63 - 20])
def test_a_delay_past_the_first_step_costs_nothing(ops, delay):
    assert ops.echo(np.ones((3, 1)), np.ones((3, 2)), delay).tolist() == [[2], [2], [2]]


def test_coupled_states_may_be_read_to_unrelated_ends(ops):
    out, middle = ops.coupled([1.0, 1.0, 1.0])
    assert (out.tolist(), middle.item()) == ([1, 3, 7], 6)


def test_an_integer_output_without_a_layout_has_the_range_of_int64(ops):
    assert ops.whole_total([-2050.5, 4101.0, -2050.5, 1e17]).tolist() == [-2050, 2050, 0, 10**17]


def test_a_state_that_reads_later_places_starts_past_the_end(ops):
    reward = leaf([1, 2, 4])
    out = ops.returns(reward)
    assert out.tolist() == [4, 6, 8]
    assert slopes(out, reward) == [[1, 1.5, 1.75]]


def test_a_step_that_nothing_needs_raises_no_error_and_has_no_gradient(ops):
    x = leaf([4, 9, -1])
    out = ops.picked(x, [0, 1, 2, 99], [1, -1, 0])
    assert out.tolist() == [6, 1, 2]
    assert_allclose(slopes(out, x), [[1, 1 / 3, 0]])
    hessian = gs.hessian(lambda x: ops.picked(x, [0, 1, 2, 99], 0))(x.numpy())
    assert_array_equal(hessian, np.diag([-1 / 32, 0, 0]))
    with pytest.raises(IndexError, match=r"^picked: subscript 99 is out of range for x"):
        ops.picked(x, [0, 1, 2, 99], 3)
    with pytest.raises(IndexError, match=r"^picked: subscript 4 is out of range for h"):
        ops.picked(x, [0, 1, 0, 1], 4)


def test_a_state_reaches_only_as_far_as_it_is_read(ops):
    x = leaf([1, 2, 4])
    out = ops.looked_ahead(x)
    assert out.tolist() == [3, 7, -1]
    assert slopes(out, x) == [[2, 2, 1]]


def test_a_state_of_integers_can_be_a_subscript(ops):
    x = leaf([-1, 5, -2, 7])
    out, total = ops.compacted(x)
    assert (out.tolist(), total.item(), total.dtype) == ([5, 7, 0, 0], 2, np.int64)
    assert slopes(out * [1, 2, 3, 4], x) == [[0, 1, 0, 2]]


def test_the_steps_may_lie_along_a_later_axis(ops):
    x = leaf(random.normal(size=(2, 37, 50)))
    assert_allclose(ops.row_sums(x).detach(), x.numpy().cumsum(-1))
    assert_array_equal(gs.grad(ops.row_sums(x).sum(), x)[0][1, 5], np.arange(50, 0, -1))


def test_a_pad_is_the_wall_on_both_sides_from_the_start(ops):
    assert ops.shifted([1.0, 2.0], 0).tolist() == [1, 2]
    assert ops.shifted([1.0, 2.0], 1).tolist() == [92, 19]
    assert ops.shifted([1.0, 2.0], 2).tolist() == [109, 929]


def test_past_its_bounds_a_state_is_out_of_range(ops):
    assert ops.overrun([[1.0, 2.0]]).tolist() == [[1, 2]]
    with pytest.raises(
        IndexError, match=r"^overrun: subscript 2 is out of range for axis 1 of out"
    ):
        ops.overrun(np.ones((2, 2)))


def test_a_state_may_have_cases(ops):
    angles = random.normal(size=70)
    turned = (1 + 1j) * np.exp(1j * angles.cumsum())
    assert_allclose(ops.rotation(angles), np.stack([turned.real, turned.imag], 1))
    assert gs.gradgradcheck(ops.rotation, leaf(angles[:4]))


def test_an_authored_gradient_reads_a_state(ops):
    x = leaf([1.2, 1.4, 2.7])
    assert slopes(ops.straight_through(x), x) == [[1, 2, 5]]


def test_derivatives_past_the_second_take_the_portable_form(ops):
    def gradient(x):
        return gs.grad(gs.sin(ops.rotation(x)).sum(), x, create_graph=True)

    assert gs.gradgradcheck(gradient, leaf(random.normal(size=3)))


def op(formula, keys="carry: {h: 0}"):
    lines = "".join(f"    {line}\n" for line in formula.split("; "))
    args = "(Tensor x, Tensor w, Tensor<int64> n)"
    layout = "(L), (L, L), () -> (L)"
    return f"- op: f\n  args: {args}\n  layout: {layout}\n  {keys}\n  formula: |\n{lines}"


STEP = "h[t] = h[t - 1] + x[t]; out[t] = h[t]"
WIDE = "h[t, i] = h[t - 1, i + 1] + x[t]; out[t] = h[t, 0]"


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        (op("h[t] = x[t] + «h[t]; out[t] = h[t]"), "cannot be shown to be of an earlier place"),
        (op("a[t] = «h[t]; h[t] = a[t] + x[t]; out[t] = h[t]"), "earlier"),
        (op("h[t] = h[t - 1] + «h[t // 2]; out[t] = h[t]"), "earlier"),
        (
            op("h[t] = h[t - 1] + «h[t + 1]; out[t] = h[t]", "carry: {h: 0}\n  extent: {h: L}"),
            "earlier",
        ),
        (
            op("h[t] = «h[t - n] + x[t]; out[t] = h[t]", "carry: {h: 0}\n  extent: {h: L}"),
            "earlier",
        ),
        (op("h[t] = h[t - 1] + x[t]; out[t] = «h[n]"), "comes from data, so it needs an `extent`"),
        (op(WIDE, "carry: {«h: 0}"), "further on at each step, so it needs an `extent`"),
        (op("h[t] = h[t + 1] + x[t]; out[t] = h[t]", "carry: {«h: 0}"), "later places"),
        (op("h[t] = «h[t - 1, 0] + x[t]; out[t] = h[t]"), "h takes 1 subscript, not 2"),
        (op("h = h + x[0]; out[t] = h", "carry: {«h: 0}"), "a subscript for its steps"),
        (op("out[t] = x[t]", "carry: {«h: 0}"), "never sets the state"),
        (op("out[t] = «out[t - 1] + x[t]", ""), "carry: {out: 0}"),
        (op(STEP, "carry: {h: «w}"), "lacks the first axis"),
        (op(STEP, 'carry: {h: "«x[0]"}'), "starts at a number"),
        (op(STEP, "carry: {h: 0}\n  extent: {«h: [L, L]}"), "lists 2"),
        (op(STEP, "carry: {h: 0}\n  extent: {«g: [L]}"), "not a state"),
        (op(STEP, "carry: {h: 0}\n  extent: {h: [«M]}"), "nothing gives the length M"),
        (op(STEP, "carry: {h: 0}\n  pad: {«h: 0}"), "only the axis of its steps"),
        (op(WIDE, "carry: {h: 0}\n  pad: {«h: wrap}"), "needs an `extent`"),
        (op(WIDE, "carry: {h: 0}\n  pad: {h: [«edge, edge]}"), "has its start"),
    ],
)
def test_a_mistake_is_marked_and_explained(marked, message):
    with pytest.raises(gs.DefinitionError, match=re.escape(message)) as raised:
        sources(marked.replace("«", ""))
    before = marked.partition("«")[0].split("\n")
    assert str(raised.value).startswith(f"ops.yaml:{len(before)}:{len(before[-1]) + 1}:")


def test_iir_is_scipys_filter_for_any_batch():
    iir = from_gallery("iir")
    for batch, steps in itertools.product([(), (3,), (2, 21)], [0, 1, 200]):
        x, b, a = random.normal(size=(*batch, steps)), [0.2, 0.3, 0.1], [-0.6, 0.25]
        assert_allclose(iir(x, b, a), lfilter(b, [1, *a], x) if steps else x, atol=1e-12)


def test_heat_keeps_a_symmetric_grid_symmetric_and_its_total():
    quarter = random.normal(size=(9, 9))
    quarter += quarter.T
    start = leaf(np.pad(quarter, (0, 9), "symmetric"))
    out = from_gallery("heat")(start, 0.2, 70)
    for grid in (out.detach().numpy(), gs.grad((out * out).sum(), start)[0].numpy()):
        for mirrored in (grid[::-1], grid[:, ::-1], grid.T):
            assert_allclose(mirrored, grid, atol=1e-13)
    assert out.sum().item() == pytest.approx(start.sum().item())
    assert out.numpy().std() < start.numpy().std() / 4


def test_the_transducer_loss_sums_over_every_alignment():
    log_probs, target = log_softmax(random.normal(size=(5, 4, 6)), -1), [2, 5, 1]

    def by_paths(frames, tokens):
        total = -inf
        for emissions in itertools.combinations(range(frames + tokens - 1), tokens):
            t = u = score = 0
            for move in range(frames + tokens):
                score += log_probs[t, u, target[u] if move in emissions else 0]
                t, u = (t, u + 1) if move in emissions else (t + 1, u)
            total = np.logaddexp(total, score)
        return -total

    transducer = from_gallery("transducer")
    for frames, tokens in [(5, 3), (1, 3), (3, 0), (4, 2)]:
        padded = np.full_like(log_probs, nan)
        padded[:frames, : tokens + 1] = log_probs[:frames, : tokens + 1]
        x = leaf(padded)
        loss = transducer(x, target[:tokens] + [-1] * (3 - tokens), frames, tokens)
        assert loss.item() == pytest.approx(by_paths(frames, tokens))
        # Every alignment makes as many moves.
        assert gs.grad(loss, x)[0].sum().item() == pytest.approx(-(frames + tokens))


def test_the_losses_are_short():
    entries = GALLERY.read_text().split("\n\n")
    lengths = [len(x.splitlines()) for x in entries if re.match("- op: (ctc|transducer)\n", x)]
    assert len(lengths) == 2
    assert max(lengths) < 15


def test_a_large_state_keeps_only_checkpoints_and_goes_on_from_its_last():
    attention, steps = from_gallery("linear_attention"), 300
    q, k, v, gate = inputs = [leaf(random.uniform(0, 1, (steps, 20))) for _ in range(4)]
    out, last = attention(*inputs)
    kept = out.grad_fn.tensor_wrappers["s_checkpoints"].recover(out.grad_fn)
    assert kept.size < steps * 20 * 20 / 20
    first, state = attention(*(x[:77] for x in inputs))
    rest, end = attention(*(x[77:] for x in inputs), state)
    assert_allclose(end.detach(), last.detach())
    whole, parts = out.sum() + last.sum(), first.sum() + rest.sum() + end.sum()
    for ours, theirs in zip(gs.grad(whole, inputs), gs.grad(parts, inputs), strict=True):
        assert_allclose(ours, theirs)
    s = 0
    for t in range(steps):
        s = gate.numpy()[t, :, None] * s + np.outer(k.numpy()[t], v.numpy()[t])
    assert_allclose(out[-1].detach(), q.numpy()[-1] @ s)
