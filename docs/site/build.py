"""Builds the manual into build/site, and fails on a broken link or anchor.

Zensical reads a single folder, while the pages also link to files outside docs/. So the pages are
first gathered in build/docs, under the paths that they have in the repository.
"""

import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
GATHERED = ROOT / "build/docs"
SITE = ROOT / "build/site"
RELATIVE_LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
LANGUAGES = {".py": "python", ".proto": "protobuf", ".toml": "toml", ".yml": "yaml"}


def write(original: Path, text: str) -> None:
    path = GATHERED / original.relative_to(ROOT)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def gather(page: Path) -> None:
    """Copies a page. Each source file that it links to gets a page that shows the code."""

    def link_on_site(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if not target.is_file() or target.suffix == ".md" or target.parent == ROOT / "docs/images":
            return link[0]
        language, code = LANGUAGES.get(target.suffix, "text"), target.read_text(encoding="utf-8")
        title = target.relative_to(ROOT)
        write(Path(f"{target}.md"), f"# {title}\n\n````{language}\n{code}````\n")
        return f"{link[0]}.md"

    write(page, RELATIVE_LINK.sub(link_on_site, page.read_text(encoding="utf-8")))


class BuiltPage(HTMLParser):
    """Holds the anchors of a built page, and the URLs that it links to or loads."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors = {""}
        self.urls: list[tuple[str, str]] = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in attrs:
            if value and name == "id":
                self.anchors.add(value)
            elif value and name in ("href", "src"):
                self.urls.append((tag, value))


def find_faults() -> list[str]:
    """Checks the built pages, since Zensical's own check passes over links to source files."""
    pages = {path: BuiltPage(path) for path in SITE.rglob("*.html") if path.name != "404.html"}
    faults = []
    for path, page in pages.items():
        for tag, url in page.urls:
            parts = urlsplit(url)
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            if parts.scheme or parts.netloc:
                if tag != "a":
                    faults.append(f"{path}: {url} is loaded from outside the site")
            elif not (target.exists() and target.is_relative_to(SITE)):
                faults.append(f"{path}: {url} leads nowhere")
            elif target in pages and unquote(parts.fragment) not in pages[target].anchors:
                faults.append(f"{path}: {url} names no anchor")
    return faults


def main() -> None:
    for folder in GATHERED, SITE:
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", GATHERED / "docs", ignore=shutil.ignore_patterns("*.py", "__*"))
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        gather(page)
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(1)
    if faults := find_faults():
        sys.exit("\n".join(faults))
    print(f"The manual starts at {SITE / 'index.html'}")
    print("Its search needs a web server: python -m http.server -b 127.0.0.1 -d build/site")


if __name__ == "__main__":
    main()
