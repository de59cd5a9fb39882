"""These need a GPU. Without one, `make test-gpu` fails."""


def pytest_ignore_collect(config):
    return config.getoption("device") != "cuda" or None
