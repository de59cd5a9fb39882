"""The launcher compiles against the installed NumPy, whichever one built the cached binary."""

import sysconfig

import numpy as np

from support.native import RUNTIME, compiled


def test_it_uses_only_what_the_headers_declare():
    headers = ("-isystem", sysconfig.get_path("include"), "-isystem", np.get_include())
    strict = ("-fsyntax-only", "-Werror=implicit-function-declaration")
    compiled("gcc", *strict, *headers, *RUNTIME.glob("*.c"))
