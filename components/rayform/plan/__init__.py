"""The plan is a stack with every default filled in. It is pure: no Pulumi, no network, no clock."""

from rayform.plan.model import ClusterPlan, GroupPlan, JobPlan, Plan, ServicePlan
from rayform.plan.resolve import resolve, resolve_cluster

__all__ = ["ClusterPlan", "GroupPlan", "JobPlan", "Plan", "ServicePlan", "resolve", "resolve_cluster"]
