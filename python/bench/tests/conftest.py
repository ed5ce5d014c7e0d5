import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
# Triton reads this when a kernel is defined.
os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def cuda(monkeypatch):
    import fake_cuda

    fake_cuda.install(monkeypatch)
