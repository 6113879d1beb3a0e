"""Installs ofpipe into new environments outside the checkout, and converts and loads there.

    python tools/check_install.py wheel sdist git no-compiler pillow-simd [--python PYTHON]

`git` takes what is committed. `--torch` pins torch, for instance to a build that pip has cached.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WAYS = ["wheel", "sdist", "git", "no-compiler", "pillow-simd"]


def run(*command: object, **options: object) -> None:
    subprocess.run(list(map(str, command)), check=True, **options)


def check(way: str, python: str, torch: str, scratch: Path) -> None:
    run(python, "-m", "venv", scratch / "env")
    programs = scratch / "env/bin"
    install = [programs / "pip", "install", "--quiet", "--no-compile"]
    source: object = f"git+{ROOT.as_uri()}" if way == "git" else ROOT
    if way == "wheel":
        run(programs / "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ROOT)
        source = next(scratch.glob("*.whl"))
    elif way == "sdist":
        run(*install, "build")
        run(
            programs / "python",
            "-m",
            "build",
            "--sdist",
            "--outdir",
            scratch,
            ROOT,
            stdout=subprocess.DEVNULL,
        )
        source = next(scratch.glob("*.tar.gz"))
    environment = dict(os.environ)
    environment.pop("OFPIPE_REQUIRE_CORE", None)
    if way == "no-compiler":
        environment |= {"CC": "no-such-compiler", "CXX": "no-such-compiler"}
    run(*install, source, torch, env=environment)
    if way == "pillow-simd":
        run(programs / "pip", "uninstall", "--quiet", "--yes", "pillow")
        run(*install, "--no-deps", "pillow-simd", env=environment | {"CC": "cc -mavx2"})

    run(programs / "python", ROOT / "examples/make_photos.py", scratch / "photos", 4)
    for arguments in ["convert", "photos", "data"], ["verify", "data"]:
        run(programs / "ofpipe", *arguments, cwd=scratch, stdout=subprocess.DEVNULL)
    print(f"{way}: ", end="", flush=True)
    run(
        programs / "python",
        ROOT / "tools/use_installed.py",
        "pillow" if way == "no-compiler" else "native",
        cwd=scratch,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--torch", default="torch")
    args = parser.parse_args()
    for way in args.ways:
        with tempfile.TemporaryDirectory() as scratch:
            check(way, args.python, args.torch, Path(scratch))


if __name__ == "__main__":
    main()
