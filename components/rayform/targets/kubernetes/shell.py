"""A shell in a Ray pod, through the API server."""

import contextlib
import io
import json
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Collection, Iterator, Sequence

from kubernetes.stream.ws_client import (
    RESIZE_CHANNEL,
    STDERR_CHANNEL,
    STDIN_CHANNEL,
    STDOUT_CHANNEL,
    WSClient,
)

from rayform.findings import RayformError
from rayform.plan.kubernetes.manifests import group_name
from rayform.support.nested import Json
from rayform.targets.kubernetes.access import KubernetesAccess
from rayform.targets.kubernetes.diagnosis import is_leaving


def _names(pod: Json) -> set[str]:
    group = group_name(pod["metadata"]["labels"]["ray.io/group"])
    return {pod["metadata"]["name"], group, pod["status"]["podIP"], pod["spec"]["nodeName"]}


@contextlib.contextmanager
def _raw_terminal(streams: WSClient) -> Iterator[None]:
    def resize(*_: object) -> None:
        width, height = os.get_terminal_size()
        streams.write_channel(RESIZE_CHANNEL, json.dumps({"Width": width, "Height": height}))

    usual = termios.tcgetattr(sys.stdin)
    signal.signal(signal.SIGWINCH, resize)
    try:
        tty.setraw(sys.stdin)
        resize()
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, usual)


def _pass_input(streams: WSClient) -> None:
    with contextlib.suppress(Exception):  # The command may end before its input does.
        while data := os.read(sys.stdin.fileno(), 1 << 15):
            streams.write_stdin(data)
        streams.close_channel(STDIN_CHANNEL)


def open_shell(access: KubernetesAccess, names: Collection[str], command: Sequence[str]) -> int | None:
    running = (
        pod for pod in access.all_pods() if pod["status"]["phase"] == "Running" and not is_leaving(pod)
    )
    if not (pod := next((pod for pod in running if not _names(pod).isdisjoint(names)), None)):
        return None
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    words = ["env", f"TERM={os.environ.get('TERM', 'dumb')}", *(command or ["bash"])]
    try:
        streams = access.api.attach(pod, words, has_terminal)
    except ConnectionError as error:
        raise RayformError(f"The API server does not open a shell ({error}). It needs pods/exec.") from None
    with _raw_terminal(streams) if has_terminal else contextlib.nullcontext():
        threading.Thread(target=_pass_input, args=(streams,), daemon=True).start()
        while streams.is_open():
            streams.update(timeout=1)
            streams._all = io.BytesIO()  # The client would keep all output in memory.
            for channel, output in ((STDOUT_CHANNEL, sys.stdout), (STDERR_CHANNEL, sys.stderr)):
                output.buffer.write(streams._channels.pop(channel, b""))
                output.buffer.flush()
    try:
        return int(streams.returncode)
    except (TypeError, KeyError, ValueError):
        raise RayformError(f"The connection to pod {pod['metadata']['name']} has ended.") from None
