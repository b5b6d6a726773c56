"""Records the states of a release again: python -m tests.released RELEASE [NAME...]"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from tests import released
from tests.aws_rig import rig as aws_rig
from tests.harness import Project
from tests.released import on_aws, sites
from tests.testbed import kueue, rig, slurm
from tools import toolchain


def record(release, name):
    with contextlib.ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="record-")))

        def new_project(*programs):
            return Project(folder(), [toolchain.oldest_pulumi()], programs, released.STACK)

        places = {}
        if name in ("kubernetes", "components"):
            testbed = stack.enter_context(rig.running())
            stack.enter_context(sites.volume(testbed))
            sites.on_testbed(project := new_project(*testbed.programs), testbed)
        elif name == "teams":
            testbed = stack.enter_context(rig.running([kueue.image()]))
            sites.on_testbed(project := new_project(*testbed.programs), testbed)
            sites.with_kueue(project)
        elif name == "slurm":
            site = slurm.start(stack, folder())
            sites.on_slurm(project := new_project(site.openssh), site)
            places = {"SITE": site.home}
        elif name == "aws":
            aws = stack.enter_context(aws_rig.running(folder()))
            project = new_project(*aws.programs)
        else:
            project = new_project()
        released.configure(project, name, release)
        stack.enter_context(released.running_the_release(project, release))
        if name in ("local", "slurm"):  # The others end with their testbed, which is thrown away.
            stack.callback(lambda: project.destroy().ok())
        project.up().ok()
        if name == "aws":
            on_aws.save(project, aws.account, release)
        else:
            released.save(project, name, release, **places)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", choices=released.RELEASES)
    parser.add_argument(
        "names", nargs="*", metavar="name", help="a stack of the release; by default, each one"
    )
    arguments = parser.parse_args()
    known = sorted(file.stem for file in (released.HERE / arguments.release).glob("stacks/*.*"))
    if unknown := set(arguments.names) - set(known):
        parser.error(f"the release has no stack {min(unknown)}; it has {', '.join(known)}")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", RAY_USAGE_STATS_ENABLED="0")
    for name in arguments.names or known:
        record(arguments.release, name)
