"""The partition that Java's producer gives a key."""

import functools
import struct

SEED = 0x9747B28C
FACTOR = 0x5BD1E995
MASK = 0xFFFFFFFF


@functools.lru_cache(maxsize=4096)
def partition_of(key: bytes, count: int) -> int:
    whole = len(key) & ~3
    state = SEED ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        mixed = word * FACTOR & MASK
        state = (state * FACTOR ^ (mixed ^ mixed >> 24) * FACTOR) & MASK
    if whole < len(key):
        state = (state ^ int.from_bytes(key[whole:], "little")) * FACTOR & MASK
    state = (state ^ state >> 13) * FACTOR & MASK
    return ((state ^ state >> 15) & 0x7FFFFFFF) % count
