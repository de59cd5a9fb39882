"""Renews abi.json, the record of what generated packages use of the runtime."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.abi import RECORD, current_abi

RECORD.write_text(json.dumps(current_abi(), indent=1) + "\n")
