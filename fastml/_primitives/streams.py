"""An order for reading a block's rows that keeps more of the memory system busy."""

from fastml._core.compile import helper

# The hardware prefetches each sequential stream only so far ahead, so one stream leaves bandwidth unused.
STREAMS = 4


@helper
def interleaved(turn: int, start: int, stop: int) -> int:
    """Return the row to read on `turn` (from 0): each quarter of start..stop gives one in rotation."""
    length = (stop - start) // STREAMS
    return start + (turn % STREAMS * length + turn // STREAMS if turn < STREAMS * length else turn)
