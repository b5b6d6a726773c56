import contextlib

import pytest

from tests import released
from tests.testbed import slurm


@pytest.fixture(
    params=[*(pytest.param(old, marks=pytest.mark.slow) for old in released.RELEASES[:-1]), released.LATEST]
)
def release(request):
    """Each release in turn. Only the tests of the latest can be in `make test-integration`."""
    return request.param


@pytest.fixture(scope="module")
def site(tool, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield tool(slurm.start, stack, tmp_path_factory.mktemp("slurm"))
