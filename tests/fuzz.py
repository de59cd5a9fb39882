"""Fuzzes one of our parsers with atheris: `make fuzz`, or `python tests/fuzz.py formula`.

Further arguments go to libFuzzer, such as -max_total_time=60.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["gradsmith_codegen"], exclude=["gradsmith_codegen.emit"], enable_loader_override=False
):
    from support import fuzzing


def main():
    if sys.argv[1:2] == [] or sys.argv[1] not in fuzzing.TARGETS:
        sys.exit(f"usage: fuzz.py {{{','.join(fuzzing.TARGETS)}}} [libFuzzer options]")
    program, target, *options = sys.argv
    # libFuzzer exits without unwinding, so this folder is left to the system.
    work = Path(tempfile.mkdtemp(prefix="gradsmith-fuzz-"))
    (work / "corpus").mkdir()
    for number, text in enumerate(fuzzing.TARGETS[target][1]):
        (work / "corpus" / str(number)).write_bytes(text.encode())
    words = ("".join(f"\\x{byte:02x}" for byte in token.encode()) for token in fuzzing.TOKENS)
    (work / "tokens").write_text("".join(f'"{word}"\n' for word in words))
    settings = [f"-dict={work}/tokens", f"-artifact_prefix={work}/", "-timeout=30"]
    atheris.Setup(
        [program, *settings, *options, str(work / "corpus")],
        lambda data: fuzzing.check(target, data.decode(errors="ignore")),
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
