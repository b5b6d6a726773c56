"""A corpus whose curated form is known by construction, and the steps that curate it."""

from __future__ import annotations

import hashlib
import random
import string
from typing import Any, Dict, Iterator

ORIGINALS = 400
WORDS = 120
SHINGLE = 3
# 8 bands of 4 hashes. Near copies, at a Jaccard similarity of 0.98, share no band about once in 10^9.
BANDS, ROWS = 8, 4
PARTITIONS = 4

Row = Dict[str, Any]


def generate() -> list[Row]:
    """Documents whose ids below ORIGINALS are exactly those that curation must keep."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(5000)]
    originals = [rng.choices(vocabulary, k=WORDS) for _ in range(ORIGINALS)]
    copies = rng.choices(originals, k=100)
    near_copies = [
        [*words[:-1], f"edit{'x' * number}"] for number, words in enumerate(rng.sample(originals, 60))
    ]
    too_short = [rng.choices(vocabulary, k=5) for _ in range(20)]
    symbols = [[f"#{rng.random()}" for _ in range(WORDS)] for _ in range(20)]
    repetitive = [rng.choices(vocabulary, k=3) * 40 for _ in range(20)]
    texts = originals + copies + near_copies + too_short + symbols + repetitive
    documents = [{"id": number, "text": " ".join(words)} for number, words in enumerate(texts)]
    rng.shuffle(documents)
    return documents


def is_prose(text: str) -> bool:
    words = text.split()
    alphabetic = sum(word.isalpha() for word in words)
    return len(words) >= 50 and alphabetic >= 0.8 * len(words) and len(set(words)) >= 0.3 * len(words)


def _keyed(row: Row, content: bytes) -> Row:
    key = hashlib.sha256(content).hexdigest()[:24]
    return {**row, "key": key, "partition": int(key, 16) % PARTITIONS}


def with_exact_key(row: Row) -> Row:
    return _keyed(row, row["text"].encode())


def minhash_bands(row: Row) -> Iterator[Row]:
    words = row["text"].split()
    shingles = (" ".join(words[start : start + SHINGLE]) for start in range(len(words) - SHINGLE + 1))
    # One long digest of a shingle serves as all of its hashes, four bytes each.
    digests = [hashlib.shake_128(shingle.encode()).digest(4 * BANDS * ROWS) for shingle in shingles]
    signature = [min(digest[at : at + 4] for digest in digests) for at in range(0, 4 * BANDS * ROWS, 4)]
    for band in range(BANDS):
        yield _keyed({"id": row["id"]}, bytes([band]) + b"".join(signature[band * ROWS : (band + 1) * ROWS]))


def mark_repeats(batch: dict[str, Any]) -> dict[str, Any]:
    """Marks every row but the one with the lowest id among those that share a key."""
    import numpy

    first: dict[str, int] = {}
    for key, number in zip(batch["key"], batch["id"]):
        first[key] = min(number, first.get(key, number))
    return {**batch, "repeat": numpy.array([first[k] != n for k, n in zip(batch["key"], batch["id"])])}
