"""Runs every test that is marked `gpu`, and fails unless each of them ran and passed.

    marked_tests.py DEVICE [KEYWORDS]    # as for pytest's -k

With the device "cpu" it only collects them.
"""

import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[2] / "tests"


def may_have_gpu_tests(path: Path) -> bool:
    """Looks at the file and its conftest.py, since a fixture can mark a test too."""
    files = [path, path.with_name("conftest.py")]
    return any("mark.gpu" in file.read_text() for file in files if file.exists())


class Outcomes:
    def __init__(self) -> None:
        self.collected, self.passed = 0, 0
        self.unfinished: list[str] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = len(session.items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.unfinished.append(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.passed and report.when == "call"
        if report.skipped:
            self.unfinished.append(report.nodeid)


def main(device: str, keywords: str = "") -> int:
    # Only those files: the others may import packages that are not here.
    files = [str(path) for path in sorted(TESTS.rglob("test_*.py")) if may_have_gpu_tests(path)]
    options = ["-qrs", "-m", "gpu", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    options += ["-k", keywords]
    if device == "cpu":
        options += ["--collect-only", "-qq"]
    outcomes = Outcomes()
    status = pytest.main([*options, *files], [outcomes])
    print(f"{outcomes.passed} of {outcomes.collected} GPU tests ran and passed")
    for name in outcomes.unfinished:
        print(f"skipped, which counts as a failure: {name}")
    return int(status or bool(outcomes.unfinished))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
