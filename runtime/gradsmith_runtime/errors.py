"""gradsmith's exceptions."""


class GradError(RuntimeError):
    """A gradient cannot be computed: a wrapper was cleared or changed, or a rule is missing."""


class MissingDerivativeError(GradError):
    """A definition does not give a derivative that is needed."""


class NonlinearBackwardError(MissingDerivativeError):
    """A backward rule has no transpose, and so no forward mode."""


class BuildError(RuntimeError):
    """Kernels could not be compiled."""

    def __init__(self, message: str, compiler_output: str = "") -> None:
        super().__init__(f"{message}\n{compiler_output}".rstrip())
        self.compiler_output = compiler_output


class UndefinedSymbolError(BuildError):
    """C code uses a name that it declares and that nothing defines."""

    def __init__(self, symbol: str) -> None:
        super().__init__(f"{symbol!r} is declared, but defined nowhere")
        self.symbol = symbol


class UnboundKernelError(NotImplementedError):
    """An op was called before its Python kernel was bound."""
