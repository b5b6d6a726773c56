"""Records the states again: python -m tests.released local kubernetes slurm aws"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from tests import released
from tests.aws_rig import rig as aws_rig
from tests.harness import Project
from tests.released import on_aws, sites
from tests.testbed import rig, slurm
from tools import toolchain


def record(name):
    with contextlib.ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="record-")))

        def new_project(*programs):
            return Project(folder(), [toolchain.oldest_pulumi()], programs, released.STACK)

        places = {}
        if name == "kubernetes":
            testbed = stack.enter_context(rig.running())
            sites.on_testbed(project := new_project(*testbed.programs), testbed)
        elif name == "slurm":
            site = slurm.start(stack, folder())
            sites.on_slurm(project := new_project(site.openssh), site)
            places = {"SITE": site.home}
        elif name == "aws":
            aws = stack.enter_context(aws_rig.running(folder()))
            project = new_project(*aws.programs)
        else:
            project = new_project()
        released.configure(project, name)
        stack.enter_context(released.running_the_release(project))
        stack.callback(lambda: project.destroy().ok())
        project.up().ok()
        if name == "aws":
            on_aws.save(project, aws.account)
        else:
            released.save(project, name, **places)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=("local", "kubernetes", "slurm", "aws"))
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", RAY_USAGE_STATS_ENABLED="0")
    for name in parser.parse_args().names:
        record(name)
