"""A team's repository. It names the platform's stack, and nothing about AWS."""

from rayform import Environment

Environment("ray").export()
