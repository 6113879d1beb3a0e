"""Compiles proto/ into the descriptor set that the package loads.

A descriptor set works with every protobuf runtime; generated Python code refuses any that is
older than its compiler.
"""

import sys
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def main(target: Path) -> int:
    sources = [path.name for path in sorted((ROOT / "proto").glob("*.proto"))]
    return protoc.main(["protoc", f"-I{ROOT / 'proto'}", f"-o{target}", *sources])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "ofpipe/_records/schema.binpb"))
