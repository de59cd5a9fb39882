"""The one source of random numbers."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

from gradsmith_runtime.launch.settings import Scope, Setting

if TYPE_CHECKING:
    from numpy.random import Generator

State = Mapping[str, Any]
Draw = Callable[["Generator"], Any]

_generator: Generator | None = None
# Held while the generator is made and during a fork, so that no child gets half an import.
_lock = threading.RLock()
# The generator's state at the last fork, and how many forks have seen that state.
_forks: tuple[State, int] | None = None
_source: Setting[_Source | None] = Setting("gradsmith_random_source", None)


def _new_generator(seed: Any) -> Generator:
    with _lock:
        # Late, because numpy.random takes a fifth as long to import as NumPy itself.
        from numpy.random import default_rng

        return default_rng(seed)


def _shared() -> Generator:
    global _generator
    if _generator is None:
        with _lock:
            _generator = _generator or _new_generator(None)
    return _generator


def _use(chosen: Generator) -> None:
    global _generator, _forks
    source = _source.get()
    # A replay has the states that its first run went through, seeded ones included.
    if source is None or not source.is_replay:
        with _lock:
            _generator, _forks = chosen, None


def generator() -> Generator:
    """What to draw from now. Do not keep it."""
    source = _source.get()
    return _shared() if source is None else cast("Generator", source)


def manual_seed(seed: int | None) -> None:
    """Makes every random tensor from here on repeatable, also in forked workers."""
    _use(_new_generator(seed))


def get_rng_state() -> dict[str, Any]:
    """Where the random numbers have got to, as plain values that `save` can store."""
    source = _source.get()
    return dict(_state_of(_shared()) if source is None else source.draw(_state_of))


def set_rng_state(state: Mapping[str, Any]) -> None:
    """Goes on from a state that `get_rng_state` gave. If it raises, nothing has changed."""
    restored = _new_generator(0)
    try:
        restored.bit_generator.state = dict(state)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"set_rng_state: this is not from get_rng_state: {error!r}") from None
    _use(restored)


def _state_of(source: Generator) -> State:
    return source.bit_generator.state


def _count_fork() -> None:
    global _forks
    if _generator is not None:
        state = _state_of(_generator)
        _forks = state, (_forks[1] + 1 if _forks and _forks[0] == state else 0)


def _start_child() -> None:
    """Gives the child a stream of its own. The old generator's lock may be held for ever."""
    global _generator, _forks
    if _forks is not None:
        state, count = _forks
        _generator, _forks = _new_generator([count, *state["state"].values()]), None


if hasattr(os, "register_at_fork"):
    # The `before` functions run in reverse order.
    os.register_at_fork(before=_count_fork, after_in_child=_start_child)
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def recording_draws(jumps: dict[int, State]) -> Scope:
    """Notes in `jumps` the state at each draw that does not follow on from the one before.

    That is the first draw, and any that comes after a seed or after another thread's draw.
    """
    return Scope(_source, _Recorder(jumps, _source.get()))


def replaying_draws(jumps: dict[int, State]) -> Scope:
    """Draws the recorded numbers again, in this thread alone."""
    return Scope(_source, _Replay(jumps))


class _Source:
    """Stands for a Generator, and sends each call of its methods through `draw`."""

    is_replay: bool

    def __init__(self, jumps: dict[int, State]) -> None:
        self._jumps, self._count = jumps, 0
        self._copy: Generator | None = None

    def draw(self, call: Draw) -> Any:
        """Calls `call` on a generator that no other thread uses."""
        raise NotImplementedError

    def _private(self) -> Generator:
        self._copy = self._copy or _new_generator(0)
        return self._copy

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *args, **options: self.draw(
            lambda private: getattr(private, method)(*args, **options)
        )


class _Recorder(_Source):
    def __init__(self, jumps: dict[int, State], outer: _Source | None) -> None:
        super().__init__(jumps)
        self._outer, self.is_replay = outer, outer is not None and outer.is_replay
        self._reached: State | None = None

    def draw(self, call: Draw) -> Any:
        def noted(private: Generator) -> Any:
            if (state := _state_of(private)) != self._reached:
                self._jumps[self._count] = state
            self._count += 1
            result = call(private)
            self._reached = _state_of(private)
            return result

        if self._outer is not None:
            return self._outer.draw(noted)
        shared, private = _shared().bit_generator, self._private()
        # Before NumPy 2.4 the holder of this lock cannot draw, so a copy draws in its place.
        with shared.lock:
            private.bit_generator.state = shared.state
            result = noted(private)
            shared.state = private.bit_generator.state
        return result


class _Replay(_Source):
    is_replay = True

    def draw(self, call: Draw) -> Any:
        private = self._private()
        if (state := self._jumps.get(self._count)) is not None:
            private.bit_generator.state = state
        self._count += 1
        return call(private)
