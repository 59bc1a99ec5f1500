"""Fuzzes one target with atheris: `python -m tests.fuzz.run TARGET [libFuzzer's options]`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["guard", "worldstate_providers"]):
    from tests.fuzz.targets import TARGETS

target, seeds = TARGETS[sys.argv[1]]
corpus = Path(tempfile.gettempdir(), f"sealguard-fuzz-{sys.argv[1]}")
corpus.mkdir(exist_ok=True)
for number, seed in enumerate(seeds):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *sys.argv[2:]], target)
atheris.Fuzz()
