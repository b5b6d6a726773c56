"""The Pulumi program: one environment, described by the stack's configuration."""

from rayform import Environment

Environment("ray").export()
