from support.source_fixtures import converted, dest, here, photos, run  # noqa: F401
