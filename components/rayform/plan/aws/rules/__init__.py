"""The rules of the `aws` target."""
