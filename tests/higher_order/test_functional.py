"""jvp, value_and_grad, jacobian and hessian, alone and nested."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import gradsmith as gs

POINT = np.array([0.5, -1.2, 2.0])


def rosenbrock(x, steepness=100):
    return (steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_numpy_in_gives_numpy_out():
    value, gradient = gs.value_and_grad(rosenbrock)(POINT)
    results = [value, gradient, gs.jacobian(rosenbrock)(POINT), gs.hessian(rosenbrock)(POINT)]
    references = [optimize.rosen, optimize.rosen_der, optimize.rosen_der, optimize.rosen_hess]
    for result, reference in zip(results, references, strict=True):
        assert isinstance(result, np.ndarray | np.generic)
        assert_allclose(result, reference(POINT), strict=True)
    assert gradient.flags.writeable


def test_jvp_of_numpy_arrays():
    value, tangent = gs.jvp(rosenbrock, (POINT,), (np.ones(3),))
    assert_allclose([value, tangent], [optimize.rosen(POINT), optimize.rosen_der(POINT).sum()])


def test_scipy_takes_them_as_they_are():
    found = optimize.minimize(
        gs.value_and_grad(rosenbrock), POINT, (10,), "trust-exact", True, gs.hessian(rosenbrock)
    )
    assert_allclose(found.x, np.ones(3), atol=1e-4)


def test_a_tensor_gives_tensors_and_leaves_no_trace():
    x = gs.tensor(POINT)
    value, gradient = gs.value_and_grad(rosenbrock)(x, steepness=100)
    assert_allclose(gradient.numpy(), optimize.rosen_der(POINT))
    assert not any(tensor.requires_grad for tensor in (x, value, gradient))


def test_other_tensors_keep_their_grad():
    w = gs.tensor(2.0, requires_grad=True)
    assert_allclose(gs.hessian(lambda x: w * x**3)(1.0), 12)
    assert w.grad is None


def test_dtypes():
    assert gs.hessian(rosenbrock)(POINT.astype("float32")).dtype == np.float32
    assert gs.jvp(gs.sin, np.float32([1]), np.float32([1]))[1].dtype == np.float32
    assert_array_equal(gs.jacobian(gs.square)(np.array([1, 2])), np.diag([2.0, 4]), strict=True)


@pytest.mark.parametrize(
    ("result", "argument"), [((), ()), ((2,), (3, 2)), ((5, 4), (2,)), ((0,), (2,)), ((2,), (0,))]
)
def test_a_jacobian_has_the_results_axes_and_then_the_arguments(result, argument):
    weights = np.random.default_rng(0).normal(size=result + argument)
    x = np.random.default_rng(1).normal(size=argument)
    axes = tuple(range(len(result), weights.ndim))
    found = gs.jacobian(lambda x: gs.sum(gs.sin(x) * weights, axes))(x)
    assert_allclose(found, np.cos(x) * weights, strict=True)


def test_what_does_not_depend_on_the_argument_has_zero_derivatives():
    assert_array_equal(gs.jacobian(lambda x: gs.tensor([1.0, 2.0]))(POINT), np.zeros((2, 3)))
    assert_array_equal(gs.hessian(gs.sum)(POINT), np.zeros((3, 3)))
    assert_array_equal(gs.jvp(gs.floor, POINT, POINT)[1], np.zeros(3))
    assert_array_equal(gs.jacobian(lambda x: x)(POINT), np.eye(3))


def test_jvp_with_several_arguments_and_results():
    def f(x, y, unused):
        product = x * y
        return product, product, x, x > 0

    _, tangents = gs.jvp(f, (2.0, 3.0, 4.0), (1.0, 10.0, 100.0))
    assert [tangent.item() for tangent in tangents] == [23, 23, 1, 0]


def test_one_tensor_as_two_primals():
    x = gs.tensor(2.0, requires_grad=True)
    assert gs.jvp(lambda a, b: a * b * b, (x, x), (1.0, 0.0))[1].item() == 4


def by_grad(f):
    def derivative(x):
        with gs.enable_grad():
            x = x if x.requires_grad else x.detach().requires_grad_()
            return gs.grad(f(x), x, create_graph=True)[0]

    return derivative


DERIVATIVES = {
    "jvp": lambda f: lambda x: gs.jvp(f, (x,), (1.0,))[1],
    "jacobian": gs.jacobian,
    "value_and_grad": lambda f: lambda x: gs.value_and_grad(f)(x)[1],
    "grad": by_grad,
}


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES, repeat=3)), ids="-".join)
def test_any_three_nest(names):
    def f(x):
        return x * gs.exp(2 * x)

    for name in names:
        f = DERIVATIVES[name](f)
    assert f(gs.tensor(0.3)).item() == pytest.approx((12 + 8 * 0.3) * np.exp(0.6), rel=1e-13)


@pytest.mark.parametrize("outer", DERIVATIVES)
@pytest.mark.parametrize("inner", ["jvp", "jacobian", "value_and_grad"])
def test_nested_derivatives_do_not_confuse_their_variables(outer, inner):
    d, d_inner = DERIVATIVES[outer], DERIVATIVES[inner]
    assert d(lambda x: x * d_inner(lambda y: x + y)(x))(gs.tensor(1.0)).item() == 1
    assert d(lambda x: x * d_inner(lambda y: x * y)(gs.tensor(5.0)))(gs.tensor(3.0)).item() == 6


@pytest.mark.parametrize("inner", ["jvp", "jacobian", "value_and_grad"])
def test_an_inner_derivative_at_a_plain_number_keeps_the_outer_history(inner):
    def f(x):
        return x * DERIVATIVES[inner](lambda y: x * y)(5.0)

    assert gs.jacobian(f)(3.0) == 6


def test_a_hessian_nests_both_ways():
    def f(x):
        return x**5

    assert_allclose(gs.hessian(gs.hessian(f))(2.0), 240)
    assert_allclose(gs.jvp(gs.hessian(f), 2.0, 1.0)[1], 240)
    assert_allclose(gs.hessian(DERIVATIVES["jvp"](f))(2.0), 240)


def test_a_hessian_vector_product():
    direction = np.array([1.0, 2.0, -1.0])
    _, product = gs.jvp(gs.jacobian(rosenbrock), POINT, direction)
    assert_allclose(product, optimize.rosen_hess_prod(POINT, direction))


def test_a_tangent_can_be_differentiated():
    v = gs.tensor([1.0, 2.0, 3.0], requires_grad=True)
    gs.jvp(rosenbrock, POINT, v)[1].backward()
    assert_allclose(v.grad, optimize.rosen_der(POINT))


def test_they_work_under_no_grad():
    with gs.no_grad():
        assert_allclose(gs.hessian(rosenbrock)(POINT), optimize.rosen_hess(POINT))
        assert_allclose(gs.jvp(gs.sin, POINT, np.ones(3))[1], np.cos(POINT))
        assert_allclose(gs.jacobian(lambda x: x * np.arange(9))(2.0), np.arange(9))


def test_a_hessian_through_item_assignment():
    point = POINT.copy()

    def f(x):
        y = x * 1
        y[0] = x[1] * x[2]
        return y.sum() ** 2

    total, slope = -1.2 * 2 - 1.2 + 2, np.array([0, 3, -0.2])
    expected = 2 * np.outer(slope, slope) + 2 * total * np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    assert_allclose(gs.hessian(f)(point), expected)
    assert_array_equal(point, POINT)


def test_backward_can_create_a_graph():
    x = gs.tensor(2.0, requires_grad=True)
    (x**3).backward(create_graph=True)
    (x**2).backward(create_graph=True)
    assert gs.grad(x.grad, x)[0].item() == 14


def test_misuse_is_explained():
    with pytest.raises(ValueError, match=r"hessian: .*one number.*\(3,\)"):
        gs.hessian(gs.sin)(POINT)
    with pytest.raises(ValueError, match=r"value_and_grad: .*one number"):
        gs.value_and_grad(gs.sin)(POINT)
    with pytest.raises(ValueError, match=r"jvp: tangent 0 has shape \(2,\)"):
        gs.jvp(gs.sin, POINT, np.ones(2))
    with pytest.raises(ValueError, match="2 primals and 1 tangent"):
        gs.jvp(gs.add, (POINT, POINT), (POINT,))


@pytest.mark.parametrize("transform", ["jvp", "jacobian", "value_and_grad"])
def test_a_result_that_left_for_numpy_is_an_error_and_not_zero(transform):
    with pytest.raises(TypeError, match="must return a Tensor"):
        DERIVATIVES[transform](lambda x: np.sin(x.numpy()))(1.0)
