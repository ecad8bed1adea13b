"""Public sample files, which live beside the checkout and not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAYLOADS = ROOT.parent / "shared" / "payloads"
OTHER_PAYLOADS = ROOT.parent / "shared" / "other-payloads"

needs_payloads = pytest.mark.skipif(not PAYLOADS.is_dir(), reason="the sample payloads are not in ../shared")
needs_other_payloads = pytest.mark.skipif(not OTHER_PAYLOADS.is_dir(), reason="other-payloads is not in ../shared")
