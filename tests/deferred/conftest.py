from support.loader_fixtures import dataset, enabled, folder, one_thread, workers  # noqa: F401
