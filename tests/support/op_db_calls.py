"""For each entry of PyTorch's op_db, the standard op that does its job and how to call it.

A call takes the op and then PyTorch's own arguments, with gradsmith's tensors and dtypes.
"""

import itertools

import numpy as np

import gradsmith as gs

CALLS = {}
F = "nn.functional."


def serves(**entries):
    """Registers a call: each keyword is an op, and its value names entries of op_db."""

    def register(call):
        for op, names in entries.items():
            CALLS.update({(op, name): call for name in names.split()})
        return call

    return register


SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor broadcast_to ceil copysign cos cosh erf erfc exp expm1 floor
    floor_divide hypot isfinite isinf isnan log log10 log1p log2 logaddexp logical_and logical_not
    logical_or logical_xor matmul maximum minimum nextafter positive pow reciprocal remainder
    reshape roll round rsqrt sigmoid sign signbit sin sinh sqrt square stack tan tanh tile tril triu
    trunc digamma erfinv lgamma sinc xlogy
"""


@serves(**{name: name for name in SAME_NAME.split()})
@serves(multiply="mul", negative="neg", bitwise_invert="bitwise_not", clip="clamp clamp_min")
@serves(divide="div.no_rounding_mode true_divide", copy="clone", matmul="mm bmm mv dot")
@serves(equal="eq", not_equal="ne", less="lt", less_equal="le", greater="gt", greater_equal="ge")
@serves(permute_dims="permute T", matrix_transpose="mT", moveaxis="movedim", swapaxes="transpose")
@serves(expand_dims="unsqueeze", unstack="unbind", take="take", solve="linalg.solve")
@serves(cholesky="cholesky linalg.cholesky", max="max.reduction_no_dim", min="min.reduction_no_dim")
@serves(relu=F + "relu", meshgrid="meshgrid.list_of_tensors")
@serves(softmax="softmax", log_softmax="log_softmax")
@serves(leaky_relu=F + "leaky_relu", silu=F + "silu", gelu=F + "gelu", linear=F + "linear")
@serves(dropout=F + "dropout", mse_loss=F + "mse_loss", cross_entropy=F + "cross_entropy")
@serves(binary_cross_entropy_with_logits=F + "binary_cross_entropy_with_logits")
@serves(scaled_dot_product_attention=F + "scaled_dot_product_attention")
@serves(i0e="special.i0e", i1e="special.i1e", log_ndtr="special.log_ndtr")
@serves(conv_transpose2d=F + "conv_transpose2d", avg_pool2d=F + "avg_pool2d")
@serves(group_norm=F + "group_norm", batch_norm=F + "batch_norm", grid_sample=F + "grid_sample")
def unchanged(op, *args, **options):
    return op(*args, **options)


@serves(polygamma="polygamma.polygamma_n_0")
def order_last(op, x, n):
    return op(n, x)


@serves(add="add", subtract="sub")
def with_alpha(op, x, other, alpha=1):
    return op(x, other if alpha == 1 else other * alpha)


@serves(floor_divide="div.floor_rounding")
def floor_rounding(op, x, other, rounding_mode):
    return op(x, other)


@serves(where="where")
def where(op, x, condition, other):
    return op(condition, x, other)


@serves(astype="to")
def to(op, x, *args, **options):
    (dtype,) = (getattr(a, "dtype", a) for a in args if not isinstance(a, str | bool))
    return op(x, dtype)


@serves(zeros="zeros", ones="ones", empty="empty", full="full", eye="eye", randn="randn")
@serves(zeros_like="zeros_like", ones_like="ones_like", empty_like="empty_like")
@serves(full_like="full_like", linspace="linspace")
def creation(op, *args, device=None, requires_grad=False, **options):
    return op(*args, **options)


@serves(arange="arange")
def arange(op, *bounds, end=None, step=None, dtype=None, device=None):
    return op(*bounds, *(value for value in (end, step) if value is not None), dtype=dtype)


@serves(rand="rand_like")
def rand_like(op, x, dtype=None, device=None):
    return op(x.shape, x.dtype if dtype is None else dtype)


@serves(randint="randint")
def randint(op, *args, device=None, requires_grad=False, **options):
    return op(*(0, *args)[-3:], **options)


@serves(sum="sum", mean="mean", prod="prod", max="amax", min="amin", any="any", all="all")
@serves(argmax="argmax", argmin="argmin", logsumexp="logsumexp")
def reduction(op, x, dim=None, keepdim=False, dtype=None):
    return op(x if dtype is None else x.astype(dtype), dim, keepdim)


@serves(var="var", std="std")
def spread(op, x, dim=None, unbiased=True, keepdim=False, correction=None):
    return op(x, dim, int(unbiased) if correction is None else correction, keepdim)


@serves(norm="norm norm.inf linalg.vector_norm")
def norm(op, x, ord=2, dim=None, keepdim=False):
    return op(x, 2 if ord is None else ord, dim, keepdim)


@serves(cumulative_sum="cumsum", cumulative_prod="cumprod")
def cumulative(op, x, dim, dtype=None):
    return op(x if dtype is None else x.astype(dtype), dim)


@serves(concat="cat", squeeze="squeeze squeeze.multiple", flip="flip")
def along(op, x, *args, **options):
    return op(x, *args, *options.values())


@serves(broadcast_arrays="broadcast_tensors")
def listed(op, *tensors):
    return op(tensors)


@serves(split="split split.list_args")
def split_by_size(op, x, sizes, dim=0):
    if isinstance(sizes, int):
        return op(x, list(range(sizes, x.shape[dim], sizes)), dim)
    return op(x, list(itertools.accumulate(sizes))[:-1], dim)


@serves(split="tensor_split")
def split_by_index(op, x, indices_or_sections, dim=0):
    return op(x, indices_or_sections, dim)


@serves(repeat="repeat_interleave")
def repeat(op, x, repeats, dim=None, output_size=None):
    return op(x, repeats, dim)


@serves(pad=f"{F}pad.constant {F}pad.reflect {F}pad.replicate {F}pad.circular")
def pad(op, x, widths, mode="constant", value=0):
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return op(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, mode, value)


@serves(slice="slice")
def slice_along(op, x, dim=0, start=None, end=None, step=1):
    return op(x, (slice(None),) * dim + (slice(start, end, step),))


@serves(index="__getitem__")
def get_item(op, x, key):
    return x[key]


@serves(index_put="index_put")
def set_item(op, x, indices, values, accumulate):
    edited = x.copy()
    edited[tuple(indices)] = x[tuple(indices)] + values if accumulate else values
    return edited


@serves(take="index_select")
def index_select(op, x, dim, index):
    return op(x, index.reshape(-1), dim).reshape(()) if x.ndim == 0 else op(x, index, dim)


@serves(take_along_axis="take_along_dim")
def take_along_dim(op, x, indices, dim=None):
    return op(x.flatten(), indices.flatten()) if dim is None else op(x, indices, dim)


def corner(index, whole_axis=None):
    """PyTorch lets an index be shorter than a tensor, and uses the corner that it covers."""
    return tuple(slice(None if axis == whole_axis else n) for axis, n in enumerate(index.shape))


@serves(take_along_axis="gather")
def gather(op, x, dim, index):
    return op(x[corner(index, dim)], index, dim)


@serves(scatter_add="scatter_add")
def scatter_add(op, x, dim, index, source):
    edited, part = x.copy(), corner(index, dim % max(x.ndim, 1))
    edited[part] = op(x[part], index, source[corner(index)], dim)
    return edited


@serves(sort="sort")
def sort(op, x, dim=-1, descending=False, stable=False):
    return op(x, dim, descending), gs.argsort(x, dim, descending)


@serves(argsort="argsort")
def argsort(op, x, dim=-1, descending=False, stable=False):
    return op(x, dim, descending)


@serves(topk="topk")
def topk(op, x, k, dim=-1, largest=True, is_sorted=True):
    return op(x, k, dim, largest)


@serves(layer_norm=F + "layer_norm", rms_norm=F + "rms_norm")
def normalization(op, x, shape, *parameters, **options):
    if op is gs.rms_norm:
        options.setdefault("eps", np.finfo(x.dtype).eps)
    return op(x, *parameters, axis=range(-len(shape), 0), **options)


@serves(softplus=F + "softplus")
def softplus(op, x, beta=1, threshold=20):
    return gs.where(x * beta > threshold, x, op(x * beta) / beta)


@serves(embedding=F + "embedding")
def embedding(op, weight, ids, sparse=False, **options):
    return op(ids, weight, **options)


@serves(conv1d=F + "conv1d", conv2d=F + "conv2d")
def convolution(op, x, weight, bias=None, padding=0, dilation=1, **options):
    if padding == "same":
        reach = (np.array(weight.shape[2:]) - 1) * dilation
        padding = [side for total in reach for side in (total // 2, total - total // 2)]
    return op(
        x, weight, bias, padding=0 if padding == "valid" else padding, dilation=dilation, **options
    )


@serves(max_pool2d=F + "max_pool2d")
def max_pool2d(op, x, return_indices, **options):
    return op(x, **options)


@serves(ctc_loss=F + "ctc_loss")
def ctc_loss(op, log_probs, targets, frames, tokens, **options):
    """PyTorch's gradient also has that of a log_softmax before it, which is exp(log_probs)."""
    losses = op(log_probs, targets, frames, tokens, **options | {"reduction": "none"})
    is_frame = np.arange(len(log_probs))[:, None] < gs.asarray(frames)
    mass = (log_probs.exp().sum(-1) * is_frame).sum(0)
    losses = losses + (mass - mass.detach()) * (losses != 0)
    if options["reduction"] == "mean":
        return (losses / gs.asarray(tokens).clip(1).astype(losses.dtype)).mean()
    return losses.sum() if options["reduction"] == "sum" else losses
