"""What the gate is asked to verify on one cluster."""

from dataclasses import asdict

from pydantic import BaseModel

from rayform import spec
from rayform.dashboard.endpoint import Endpoint
from rayform.nested import Json
from rayform.plan.expectation import Expectation

# The most seconds that a check waits for one thing that should take a moment.
CHECK_TIMEOUT = 60.0


class UserPipeline(BaseModel, defer_build=True):
    entrypoint: str
    folder: str | None = None
    runtime_env: dict[str, object] = {}


class GateConfig(BaseModel, defer_build=True):
    """The settings of one gate. They are stored in Pulumi's state, so every field has a default."""

    expectation: Expectation = Expectation()
    timeout: float = spec.Verify.model_fields["timeout"].default
    smoke: bool = True
    thresholds: dict[str, float | None] = {}
    """The fields of `spec.Thresholds` that differ from their defaults."""
    pipelines: dict[str, UserPipeline] = {}

    @classmethod
    def of(cls, cluster: str, expectation: Expectation, verify: spec.Verify) -> "GateConfig":
        pipelines = {
            name: UserPipeline(entrypoint=job.entrypoint, folder=job.working_dir, runtime_env=job.runtime_env)
            for name, job in sorted(verify.pipelines.items())
            if job.cluster == cluster or not (job.cluster or expectation.applications)
        }
        return cls(
            expectation=expectation,
            timeout=verify.timeout,
            smoke=verify.smoke,
            thresholds=verify.thresholds.model_dump(exclude_defaults=True),
            pipelines=pipelines,
        )

    def payload_plan(self, endpoint: Endpoint) -> Json:
        """The data from which the payload builds its `Plan`."""
        return self.expectation.model_dump() | {
            "thresholds": spec.Thresholds().model_dump() | self.thresholds,
            "smoke": self.smoke,
            "check_timeout": min(CHECK_TIMEOUT, self.timeout / 6),
            "routes": [asdict(route) for route in endpoint.routes],
            "serve_url": endpoint.serve_url,
        }
