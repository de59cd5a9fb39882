"""What a checkpointed body does to captured tensors happens once."""

import pytest

import gradsmith as gs
from support.looping import nested, run
from support.tensors import leaf

checkpointing = pytest.mark.parametrize("every", [1, 2, 5])


EDITS = {
    "a method": lambda counter: counter.add_(1),
    "an item": lambda counter: counter.__setitem__(0, counter[0] + 1),
    "a view": lambda counter: counter[:1].add_(1),
    "an alias": lambda counter: counter.detach().add_(1),
    "shared memory": lambda counter: gs.from_dlpack(counter).add_(1),
}


@checkpointing
@pytest.mark.parametrize("loop", [run, nested])
@pytest.mark.parametrize("edit", EDITS)
def test_a_captured_tensor_is_edited_once(edit, loop, every):
    x, counter = leaf(1.0), gs.zeros(1)
    y = loop(lambda x: (EDITS[edit](counter), x * 2)[1], x, 4, every)
    later = x * counter
    y.backward()
    later.backward()
    assert (counter.item(), x.grad.item()) == (4, 16 + 4)


@checkpointing
def test_a_captured_tensor_keeps_the_history_of_its_edits(every):
    x, rows, slots = leaf(1.0), gs.zeros(3), gs.TensorArray()
    tail = rows[1:]

    def body(i, x):
        rows[i] = h = x * 2
        slots.write(len(slots), h)
        return i + 1, h

    y = gs.while_loop(lambda i, x: i < 3, body, (0, x), every)[1]
    assert gs.grad(y + rows.sum(), x, retain_graph=True)[0].item() == 8 + 14
    assert rows.tolist() == slots.stack().tolist() == [2, 4, 8]
    found = [gs.grad(z.sum(), x, retain_graph=True)[0].item() for z in (rows, tail, slots.stack())]
    assert found == [14, 12, 14]


def test_a_failed_replay_leaves_a_captured_tensor_as_it_was():
    counter = gs.zeros(())
    y = run(lambda x: x * counter.add_(1).item(), leaf(1.0), 4, 2)
    with pytest.raises(gs.GradError, match="differ from the first run"):
        y.backward()
    assert counter.item() == 4


def test_backward_in_the_body_is_not_repeated():
    w = leaf(1.0)
    y = run(lambda x: (w * 3).backward() or x * 2, leaf(1.0), 4, 2)
    with pytest.raises(gs.GradError, match="body calls backward"):
        y.backward()
    assert w.grad.item() == 12
