"""Arithmetic on SelectedRows, under the names of PaddlePaddle's functors."""

from gradsmith_runtime.sparse import (
    add,
    add_tensor,
    add_to,
    add_to_tensor,
    merge_add,
    merge_average,
    sum_to,
    update_to_tensor,
)

__all__ = [
    "add",
    "add_tensor",
    "add_to",
    "add_to_tensor",
    "merge_add",
    "merge_average",
    "sum_to",
    "update_to_tensor",
]
