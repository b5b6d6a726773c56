"""Stand-ins for what a GPU image on EFA holds: the CUDA driver, NCCL, aws-ofi-nccl and fi_pingpong.

The libraries have the real ABI. An all-reduce really crosses processes over TCP and really sums, but a buffer
is stored and sent as runs of equal words, so 512 MiB costs a kilobyte. Its duration is not measured:
CUDA's events report what the network that NCCL chose would take, 393 GB/s for 32 EFAs and 3 GB/s for TCP.

NCCL chooses EFA only if it can load `libnccl-net.so` and `/dev/infiniband/uverbs*` exists. It obeys
`NCCL_SOCKET_IFNAME`, `NCCL_NET=Socket`, `NCCL_NET_PLUGIN` and `FI_PROVIDER=tcp`. Two variables are for tests:

- `STAND_IN_ROOT` is a folder to find `dev/infiniband` in, for a test that runs outside a pod.
- `STAND_IN_FAULT` is `wrong-sum`, which corrupts one element, or `hang`.
"""

import shutil
from pathlib import Path

from tools import toolchain

_HERE = Path(__file__).parent
SOURCES = tuple(sorted(file for file in _HERE.iterdir() if file.is_file()))
"""The source files, whose content is part of the cached image's key."""


def build(folder):
    """Writes the libraries to `folder/lib`, for the loader's path, and the programs to `folder/bin`."""
    toolchain.need("gcc")
    lib, programs = Path(folder, "lib"), Path(folder, "bin")
    for made in (lib, programs):
        made.mkdir(parents=True, exist_ok=True)
    for name, source, *links in (
        ("libcuda.so.1", "cuda.c"),
        ("libnccl.so.2", "nccl.c", lib / "libcuda.so.1", "-ldl"),
        ("libnccl-net.so", "net_plugin.c"),
    ):
        flags = ("-O3", "-Wall", "-Wextra", "-shared", "-fPIC", f"-Wl,-soname,{name}")
        toolchain.run("gcc", *flags, "-o", lib / name, _HERE / source, *links)
    shutil.copyfile(_HERE / "fi_pingpong.py", programs / "fi_pingpong")
    (programs / "fi_pingpong").chmod(0o755)
