"""Installs ofpipe into new environments outside the checkout, and converts and loads there.

    python tools/check_install.py wheel repaired sdist git no-compiler pillow-simd [--readme]

`repaired` is a wheel that auditwheel has made portable. Wheels are installed and used with no
compiler on the PATH. `git` takes what is committed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WAYS = ["wheel", "repaired", "sdist", "git", "no-compiler", "pillow-simd"]


def run(*command: object, **options: object) -> None:
    subprocess.run(list(map(str, command)), check=True, **options)


def source_for(way: str, programs: Path, scratch: Path) -> object:
    """Returns what pip is to install, and builds that first if it is a file."""
    if way == "sdist":
        run(programs / "pip", "install", "--quiet", "build")
        build = [programs / "python", "-m", "build", "--sdist", "--outdir", scratch, ROOT]
        run(*build, stdout=subprocess.DEVNULL)
        return next(scratch.glob("*.tar.gz"))
    if way in ("wheel", "repaired"):
        run(programs / "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ROOT)
        wheel = next(scratch.glob("*.whl"))
        if way == "wheel":
            return wheel
        run(programs / "pip", "install", "--quiet", "auditwheel")
        run(programs / "auditwheel", "repair", "--wheel-dir", scratch / "repaired", wheel)
        return next(scratch.glob("repaired/*.whl"))
    return f"git+{ROOT.as_uri()}" if way == "git" else ROOT


def check(way: str, args: argparse.Namespace, scratch: Path) -> None:
    run(args.python, "-m", "venv", scratch / "env")
    programs = scratch / "env/bin"
    source = source_for(way, programs, scratch)
    environment = {k: v for k, v in os.environ.items() if k != "OFPIPE_REQUIRE_CORE"}
    if way in ("wheel", "repaired"):
        environment["PATH"] = str(programs)
    if way in ("wheel", "repaired", "no-compiler"):
        environment |= {"CC": "no-such-compiler", "CXX": "no-such-compiler"}

    def inside(program: str, *arguments: object, **options: object) -> None:
        run(programs / program, *arguments, **{"cwd": scratch, "env": environment} | options)

    install = ["pip", "install", "--quiet", "--no-compile"]
    inside(*install, source, args.torch, *(["torchvision"] if args.readme else []))
    if way == "pillow-simd":
        inside("pip", "uninstall", "--quiet", "--yes", "pillow")
        inside(*install, "--no-deps", "pillow-simd", env=environment | {"CC": "cc -mavx2"})

    environment["XDG_CACHE_HOME"] = str(scratch / "cache")  # for the indexes, but not for pip
    inside("python", ROOT / "examples/make_photos.py", "photos", 4)
    for arguments in ["convert", "photos", "data"], ["verify", "data"]:
        inside("ofpipe", *arguments, stdout=subprocess.DEVNULL)
    print(f"{way}: ", end="", flush=True)
    backend = "pillow" if way == "no-compiler" else "native"
    inside("python", ROOT / "tools/use_installed.py", backend)
    if args.readme:
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        if not blocks:
            sys.exit("README.md has no examples")
        (scratch / "readme.py").write_text("\n".join(blocks))
        inside("python", "readme.py")
        inside("ofpipe", "preview", "photos")
        print(f"{way}: the README's {len(blocks)} examples ran")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--torch", default="torch", help="a pin, such as one that pip has cached")
    parser.add_argument("--readme", action="store_true", help="also run the README's examples")
    args = parser.parse_args()
    for way in args.ways:
        with tempfile.TemporaryDirectory() as scratch:
            check(way, args, Path(scratch))


if __name__ == "__main__":
    main()
