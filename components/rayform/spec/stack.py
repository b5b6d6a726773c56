"""One environment: the `rayform:` keys of a stack file."""

from typing import Annotated

from pydantic import Field

from rayform.spec import values as v
from rayform.spec.accept import Accepted
from rayform.spec.aws import AwsTarget
from rayform.spec.cluster import Cluster
from rayform.spec.fleet import Site
from rayform.spec.job import Job
from rayform.spec.model import Model
from rayform.spec.monitoring import Monitoring
from rayform.spec.service import Service
from rayform.spec.slurm import SlurmTarget
from rayform.spec.target import KubernetesTarget, LocalTarget
from rayform.spec.verify import Verify

Target = LocalTarget | KubernetesTarget | AwsTarget | SlurmTarget
KINDS = ("local", "kubernetes", "aws", "slurm")


class Stack(Model):
    target: Annotated[Target, Field(discriminator="kind")]
    clusters: dict[v.ClusterName, Cluster] = {}
    services: dict[v.WorkloadName, Service] = {}
    jobs: dict[v.WorkloadName, Job] = {}
    monitoring: Monitoring | None = None
    site: Site = Site()
    verify: Verify = Verify()
    accept: Accepted = {}
