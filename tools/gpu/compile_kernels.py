"""Compiles the CUDA kernels for each architecture, and fails on a warning or a use of the stack."""

import re
import sys

from ofpipe._backends.cuda.compiler import compiled

ARCHITECTURES = [75, 80, 89, 90, 100, 120]
KERNELS = 6


def main() -> int:
    for architecture in ARCHITECTURES:
        cubin, log = compiled(architecture)
        frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes", log)
        names, registers = (
            re.findall(r"entry function '(\w+)'", log),
            re.findall(r"Used (\d+)", log),
        )
        if len(names) != KERNELS or set(frames) != {("0", "0", "0")} or "warning" in log:
            print(f"sm_{architecture} has a spill, a warning or other kernels:\n{log}")
            return 1
        counts = ", ".join(map(" ".join, zip(names, registers, strict=True)))
        print(
            f"sm_{architecture}: {len(cubin):,} bytes, no spills; registers: {counts}", flush=True
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
