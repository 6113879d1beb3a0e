from cli.conftest import here, run

__all__ = ["here", "run"]
