"""A stand-in AWS that the real Pulumi engine deploys to. docs/testing.md says what it models."""
