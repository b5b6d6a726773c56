"""What the gate is asked to verify on one cluster."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from rayform import spec
from rayform.plan.expectation import Expectation
from rayform.support.nested import Json

# The most seconds that a check waits for one thing that should take a moment.
CHECK_TIMEOUT = 60.0


class UserPipeline(BaseModel, defer_build=True):
    entrypoint: str
    folder: str | None = None
    runtime_env: dict[str, object] = {}
    where: str = "head"
    severity: Literal["fail", "warn"] = "fail"


class GateConfig(BaseModel, defer_build=True):
    """The settings of one gate. They are stored in Pulumi's state, so every field has a default."""

    expectation: Expectation = Expectation()
    timeout: float = spec.Verify.model_fields["timeout"].default
    smoke: bool = True
    thresholds: dict[str, float | None] = {}
    """The fields of `spec.Thresholds` that differ from their defaults."""
    pipelines: dict[str, UserPipeline] = {}
    every: float | None = None
    require: list[str] = []
    tolerate: list[str] = []

    @classmethod
    def of(cls, cluster: str, expectation: Expectation, verify: spec.Verify) -> "GateConfig":
        pipelines = {
            name: UserPipeline(
                folder=job.working_dir, **job.model_dump(exclude={"cluster", "working_dir"}, by_alias=False)
            )
            for name, job in sorted(verify.pipelines.items())
            if job.cluster == cluster or not (job.cluster or expectation.applications)
        }

        def own(entries: tuple[str, ...]) -> list[str]:
            names = {
                name for scope, _, name in (e.rpartition("/") for e in entries) if scope in ("", cluster)
            }
            # A pipeline that belongs to another cluster is not missing from this one.
            return sorted(names - {f"pipeline:{name}" for name in verify.pipelines.keys() - pipelines.keys()})

        return cls(
            expectation=expectation,
            timeout=verify.timeout,
            smoke=verify.smoke,
            thresholds=verify.thresholds.model_dump(exclude_defaults=True),
            pipelines=pipelines,
            every=None if expectation.site else verify.every,
            require=own(verify.require),
            tolerate=own(verify.tolerate),
        )

    @property
    def check_timeout(self) -> float:
        return min(CHECK_TIMEOUT, self.timeout / 6)

    def payload_plan(self, routes: Sequence[Json] = (), serve_url: str | None = None) -> Json:
        """The data from which the payload builds its `Plan`."""
        return self.expectation.model_dump() | {
            "thresholds": spec.Thresholds().model_dump() | self.thresholds,
            "smoke": self.smoke,
            "check_timeout": self.check_timeout,
            "all_reduce_timeout": self.timeout / 5,
            "tolerate": self.tolerate,
            "routes": list(routes),
            "serve_url": serve_url,
        }
