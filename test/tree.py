"""Where the checkout and its build are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PHASOR_BUILD", ROOT / "build"))
