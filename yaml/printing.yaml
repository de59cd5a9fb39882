# The op under gradsmith.Print. It hands on its input and its gradient, even a sparse one, and Print
# looks at both: a kernel sees only arrays, without their names, offsets or rows.

- op: _print
  args: (Tensor x)
  kernel: {func: "numpy:ndarray.view"}
  view: (x -> out)
  backward: print_grad

- backward_op: print_grad
  forward: _print (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad
