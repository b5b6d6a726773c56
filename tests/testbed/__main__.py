"""`make testbed`: starts the testbed, says how to use it, and removes it on Ctrl-C."""

import contextlib
import json
import signal
import sys

from tests.testbed.rig import running
from tools.toolchain import Unavailable

signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with contextlib.suppress(KeyboardInterrupt), running() as testbed:
        kubeconfig = testbed.target["kubeconfig"]
        print("The testbed is ready. In another shell:\n")
        print(f"export PATH={':'.join([*testbed.programs, '$PATH'])}")
        print(f"export KUBECONFIG={kubeconfig} RAYFORM_TEST_KUBECONFIG={kubeconfig}")
        print(f"export RAYFORM_TEST_TARGET='{json.dumps(testbed.target)}'\n")
        print("The last value is also a stack file's `rayform:target`. Ctrl-C removes it all.", flush=True)
        signal.pause()
except Unavailable as reason:
    sys.exit(f"The testbed cannot run here: {reason}")
