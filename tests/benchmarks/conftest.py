import importlib

import pytest

from tests.helpers import ROOT
from tests.pipelines.fixtures import *  # noqa: F403


@pytest.fixture
def script(monkeypatch):
    """Imports a file of benchmarks/ as Python does when it runs there, with other constants."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    def script(name, **constants):
        module = importlib.import_module(name)
        for key, value in constants.items():
            monkeypatch.setattr(module, key, value)
        return module

    return script
