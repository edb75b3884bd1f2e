"""A small digit classifier that ships with the package, made by `scripts/train_demo.py`.

It takes 8x8 pixels from 0 (blank) to 16 (ink) and gives ten probabilities. `digits.json` credits
the data and records the accuracy on held-out digits.
"""

import json
from pathlib import Path

MODEL = Path(__file__).with_name("digits.keras")


def sample() -> tuple[list[list[int]], int]:
    """The pixels of one digit that training never saw, and which digit it is."""
    record = json.loads(MODEL.with_suffix(".json").read_bytes())
    return record["sample_pixels"], record["sample_digit"]
