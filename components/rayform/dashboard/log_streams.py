"""Reads a job's log as bytes, where the Jobs API cannot decode it."""

import codecs
import contextlib
import io
import queue
import threading
from collections.abc import Callable, Iterable, Iterator

# The Jobs API fails with this on a log that is not UTF-8. The API for a node's files gives its bytes.
UNDECODABLE = "UnicodeDecodeError"
# Ray ends the download of a whole file after this many seconds. Its own default is 30.
DOWNLOAD_SECONDS = 3600


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """Translates line ends as the Jobs API does, so that a position in the text is the same in both."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)


def until(has_ended: Callable[[], bool], chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Ray never ends the stream of a file, so this ends it at a silence after the job's end."""
    received: queue.Queue[bytes | None] = queue.Queue(16)

    def receive() -> None:
        with contextlib.suppress(Exception):  # The job's record tells whether there is more to come.
            for chunk in chunks:
                received.put(chunk)
        received.put(None)

    threading.Thread(target=receive, daemon=True).start()
    while True:
        try:
            if (chunk := received.get(timeout=2)) is None:
                return
            yield chunk
        except queue.Empty:
            if has_ended():
                return
