import runpy
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).parents[2] / "examples" / "word_vectors" / "train.py"


def test_the_example_learns_which_words_belong_together():
    example = runpy.run_path(str(SCRIPT))
    words, vectors, losses = example["train"](800)
    assert np.mean(losses[-50:]) < 0.6 * losses[0]
    assert "false" in example["nearest"]("true", words, vectors, 10)
    assert "right" in example["nearest"]("left", words, vectors, 10)
