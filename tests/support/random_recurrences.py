"""Outlines of recurrences, for `indexed_formulas` to fill at random. The steps are always N."""

from support.indexed_formulas import Index, Table

STARTS = (0, 0, 0.5, -1.0)
# None of these lets a state, or an error in it, grow from step to step.
DAMPED = ("tanh(§) * 0.75", "sin(§) / 2", "clip(§, -1, 1) / 2", "sigmoid(§)", "0.5 * §")


def state(f, name, scope, start=None, extent=False):
    """Declares it. Without a `start` it has a number or a tensor."""
    if start is None and f.chance(0.4):
        f.read(scope[1:], is_optional=True)
        f.tensors[-1].is_optional = False
        start = f.tensors[-1].name
    f.keys.setdefault("carry", {})[name] = f.rng.choice(STARTS) if start is None else start
    if extent:
        f.keys.setdefault("extent", {})[name] = [x.length for x in scope]
    return Table(name, tuple(x.length for x in scope), (None,) * len(scope))


def damped(f, scope, earlier):
    """A step that takes in some earlier value and some data."""
    gated = f"{earlier} * sigmoid({f.real(scope, 0)})" if f.chance(0.5) else earlier
    value = f"{f.rng.choice(DAMPED).replace('§', gated)} + tanh({f.real(scope, 1)})"
    return f"({value} if {f.condition(scope)} else {earlier})" if f.chance(0.2) else value


def set_state(f, table, scope, value):
    f.lines.append(f"{table[scope]} = {value}")
    f.nest(scope)


def read_out(f, table, scope, last="N - 1"):
    """Outputs that take the state at each step, at one step, or over all steps."""
    t, *others = scope
    for kind in f.rng.sample(range(7), f.rng.randint(1, 2)):
        if kind == 0:
            f.output(scope, table[scope])
        elif kind == 1:
            f.output(others, table[last, *others])
        elif kind == 2:
            f.output(others, f.reduce(f.real(scope, 1, table[scope]), f.clauses(others, [t])))
        elif kind == 3 and "extent" in f.keys and table.name in f.keys["extent"]:
            f.output(others, table[f.read(f.some(others, 1), "index", "N"), *others])
        elif others and kind < 6:
            *kept, j = others
            term = f"{table[scope]} * {f.read([t, j])}"
            value = f.reduce(term, f.clauses([t, *kept], [j], "whole"), "sum")
            f.output([t, *kept], f.real([t, *kept], f.rng.randint(0, 1), value))
        else:
            lag = "+ 1" if "doc" in f.keys else "- 1"
            f.output(scope, f.real(scope, 1, f"({table[scope]} - {table[f'{t} {lag}', *others]})"))


def gated_scan(f):
    """The state has more axes than any tensor, so only a window of it is held."""
    t, d, n = scope = [f.index("N"), f.index("D"), f.index("E")]
    h, lag = state(f, "h", scope, extent=f.chance(0.3)), f.rng.choice([1, 1, 2, 3])
    decay = f"sigmoid({f.read([t, d])} * {f.read([d, n])})"
    kept = f.rng.choice(["§", "tanh(§)"]).replace("§", h[f"{t} - {lag}", d, n])
    set_state(f, h, scope, f"{decay} * {kept} + {f.read([t, n])} * {f.read([t, d])}")
    kept = f.rng.choice([[t, d], [d, n], [t]])
    inner = [x for x in scope if x not in kept]
    f.output(kept, f.reduce(f"sin({h[scope]})", f.clauses(kept, inner, "whole")))
    if f.chance(0.5):
        f.output([d, n], h["N - 1", d, n])


def delta_rule(f):
    """A large state whose step reduces over it."""
    t, d, e = scope = [f.index("N"), f.index("D"), f.index("E")]
    s, k = state(f, "s", scope), f.index("D")
    term = f"{s[f'{t} - 1', k, e]} * tanh({f.read([t, k])})"
    seen = f.define([t, e], f.reduce(term, f.clauses([t, e], [k], "whole"), "mean"))
    update = f"sin({f.read([t, d])}) * tanh({f.read([t, e])} - {seen[t, e]})"
    set_state(f, s, scope, f"0.5 * {s[f'{t} - 1', d, e]} + {update} / 2")
    f.names.clear()
    term = f"{s[scope]} * {f.read([t, d])}"
    f.output([t, e], f"silu({f.reduce(term, f.clauses([t, e], [d], 'whole'), 'sum')})")


def recurrent_layer(f):
    t, *batch, i = scope = [f.index("N"), *f.indices(0, 1, "M"), f.index("D")]
    h, j = state(f, "h", scope, extent=f.chance(0.4)), f.index("D")
    term = f"tanh({f.read([i, j])}) * {h[f'{t} - 1', *batch, j]}"
    kind = f.rng.choice(["whole", "whole", "whole", "filter", "triangle", "scatter"])
    mixed = f.reduce(
        term, f.clauses([i], [j], kind), f.rng.choice(["sum", "sum", "max", "logsumexp"])
    )
    f.nest([*scope, j])
    if f.chance(0.5):
        c = state(f, "c", scope)
        set_state(f, c, scope, f"{damped(f, scope, c[f'{t} - 1', *batch, i])} + tanh({mixed} / D)")
        set_state(f, h, scope, f"tanh({c[scope]}) / 4")
    else:
        set_state(f, h, scope, damped(f, scope, f"({mixed} / D)"))
    read_out(f, h, scope)


def iir_filter(f):
    t, k = f.index("N"), f.index("K")
    y = state(f, "y", [t], extent=f.chance(0.3))
    place = f.rng.choice(
        [f"{t} - 1 - {k}", f"{t} - 1 - 2 * {k}", f"{t} - 1 - max({f.read([k], 'integer')}, 0)"]
    )
    if "max" in place:
        f.keys["extent"] = {"y": ["N"]}
    feedback = f.reduce(f"tanh({f.read([k])}) * {y[place,]}", f.clauses([t], [k], "whole"), "sum")
    set_state(f, y, [t], damped(f, [t], f"({feedback} / max(K, 1))"))
    read_out(f, y, [t])


def whole_history(f):
    t, s = f.index("N"), f.index("N")
    others = f.indices(0, 1, "D")
    h = state(f, "h", [t, *others])
    f.nest([t, s, *others])
    past = f.reduce(f"{h[s, *others]} * sin({f.read([s])})", f"for {s} in range({t})")
    set_state(f, h, [t, *others], damped(f, [t, *others], f"({past} / ({t} + 1))"))
    read_out(f, h, [t, *others])


def table(f):
    i, j = scope = [f.index("N"), f.index("M")]
    r = state(f, "r", scope, f.rng.choice(STARTS), extent=f.chance(0.4))
    places = [(f"{i} - 1", j), (i, f"{j} - 1"), (f"{i} - 1", f"{j} - 1"), (i, f"{j} - 2")]
    a, b = (r[place] for place in f.rng.sample(places, 2))
    if f.chance(0.3):
        f.nest([*scope, Index("", "2"), Index("", "2")])
        a = f"mean({r[f'{i} - a', f'{j} - b']} for a in range(2) for b in range(2) if a + b > 0)"
    best = f.rng.choice([f"logaddexp({a}, {b})", f"min({a}, {b} + 0.13)", f"(({a} + {b}) / 2)"])
    set_state(f, r, scope, damped(f, scope, best))
    if f.chance(0.5):
        f.output([], r["N - 1", "M - 1"])
    else:
        read_out(f, r, scope)


def stencil(f):
    t, i = scope = [f.index("N"), f.index("D")]
    u = state(f, "u", scope, extent=True)
    f.state_pads["u"] = f.rng.choice([0, 1.5, "edge", "reflect", "wrap"])
    sides = f"{u[f'{t} - 1', f'{i} - 1']} + {u[f'{t} - 1', f'{i} + 1']}"
    set_state(f, u, scope, f"({sides}) / 4 + sin({u[f'{t} - 1', i]} * tanh({f.read([i])})) / 4")
    if f.chance(0.5):
        f.output([i], u["N - 1", i])
    else:
        read_out(f, u, scope)


def backward(f):
    t, *others = scope = [f.index("N"), *f.indices(0, 2, "DE")]
    f.keys["doc"] = "It runs backward."
    g = state(f, "g", scope, extent=True)
    later = g[f"{t} + {f.rng.choice([1, 1, 2])}", *others]
    set_state(f, g, scope, damped(f, scope, later))
    read_out(f, g, scope, last="0")


def stacked(f):
    """One scan reads another, and a count is an integer state."""
    t, *others = scope = [f.index("N"), *f.indices(0, 1, "D")]
    count, a, b = state(f, "count", [t], 0), state(f, "a", scope), state(f, "b", scope)
    set_state(f, count, [t], f"{count[f'{t} - 1',]} + ({f.read([t])} > 0.1)")
    set_state(f, a, scope, f"{damped(f, scope, a[f'{t} - 1', *others])} * ({count[t,]} % 3)/ 2")
    set_state(f, b, scope, f"{damped(f, scope, b[f'{t} - 1', *others])} + {a[scope]}")
    read_out(f, b, scope)


FAMILIES = (
    *(gated_scan, recurrent_layer, iir_filter, table, stencil, backward, delta_rule, stacked),
    whole_history,
)
