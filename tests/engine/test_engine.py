"""Runs every test in this folder."""

import sys
import unittest
from pathlib import Path

if __name__ == "__main__":
    unittest.main(None, argv=[sys.argv[0], "discover", "-s", str(Path(__file__).parent), *sys.argv[1:]])
