"""Loads the doubles of NVIDIA's libraries before torch can load the real ones.

torch finds NVIDIA's wheels by RPATH, which beats LD_LIBRARY_PATH, and a preload would make their
symbols global. But a library that is already loaded satisfies every later request for its soname.
They are loaded locally, so each ends up in the scope that the real one would have.
"""

import ctypes
import os
import runpy
import sys
from pathlib import Path

doubles = Path(os.environ["SIMULATED_GPU_WHEELS"])
others = [
    Path(folder) for folder in sys.path if Path(folder) not in (doubles, Path(__file__).parent)
]

for library in doubles.glob("nvidia/*/lib/*.so.*"):
    if any((folder / library.relative_to(doubles)).exists() for folder in others):
        ctypes.CDLL(str(library))

# Python runs only the first file of this name.
for folder in others:
    if (hidden := folder / "sitecustomize.py").exists():
        runpy.run_path(str(hidden))
        break
