"""Measurements, each run as a module. They drive the product with the tests' own rig."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
