"""Stores the archive that arrives on a loopback port: `receive_code.py PORT PATH SIZE`."""

import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    port, path, size = int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    if not (path.exists() and path.stat().st_size == size):  # Its name is the hash of its content.
        path.parent.mkdir(parents=True, exist_ok=True)
        with socket.create_server(("127.0.0.1", port)) as server:
            print("ready", flush=True)
            archive = server.accept()[0].makefile("rb").read(size)
        if len(archive) < size:
            sys.exit("The connection ended before the archive did.")
        # A mounted bucket cannot rename a file, so this one is written in its place.
        with path.open("wb") as file:
            file.write(archive)
            os.fsync(file.fileno())
