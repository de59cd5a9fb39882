"""What generated packages use of the runtime does not change unnoticed."""

import json

from support.abi import RECORD, current_abi


def test_the_abi_is_the_one_on_record():
    assert current_abi() == json.loads(RECORD.read_bytes()), (
        "If the last release has this ABI_VERSION, and its packages would now fail or new ones "
        "would fail on it, raise the version. Then run `python tests/compatibility/record_abi.py`."
    )
