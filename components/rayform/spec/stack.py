"""One environment: the `rayform:` keys of a stack file."""

from typing import Annotated

from pydantic import AfterValidator, Field

from rayform.spec import values as v
from rayform.spec.aws import AwsTarget
from rayform.spec.cluster import Cluster
from rayform.spec.model import Model
from rayform.spec.target import KubernetesTarget, LocalTarget
from rayform.spec.verify import Verify


def _some(clusters: dict[str, Cluster]) -> dict[str, Cluster]:
    if not clusters:
        raise v.refuse("The stack has no cluster.", "Add one, or remove them all with `pulumi destroy`.")
    return clusters


class Stack(Model):
    target: Annotated[LocalTarget | KubernetesTarget | AwsTarget, Field(discriminator="kind")]
    clusters: Annotated[dict[v.ClusterName, Cluster], AfterValidator(_some)]
    verify: Verify = Verify()
