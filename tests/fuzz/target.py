"""What the quick form and the long form both need to know of a parser."""

from pathlib import Path

from tests.fuzz.mutating import mutate_words, words_in
from tests.shared import SHARED

SEEDS = Path(__file__).parent / "seeds"
INPUT_BYTES_MAX = 2**14


class Target:
    # The source files whose texts are put into inputs.
    sources = ()

    def __init__(self, folder):
        """All that it writes goes in `folder`."""
        self.folder = folder
        self.words = words_in(*self.sources)

    def seeds(self):
        raise NotImplementedError

    def public_seeds(self):
        """For the long form, which has them if `../shared` is there."""
        return []

    def mutate(self, data, random):
        return mutate_words(data, random, self.words)

    def check(self, data):
        """Raise if a property fails. Returns whether the parser accepted the input."""
        raise NotImplementedError

    def finish(self):
        """Check what all the inputs have left behind."""


def public(pattern):
    return sorted((SHARED / "data").glob(pattern))
