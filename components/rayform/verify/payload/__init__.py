"""The checks that run inside the cluster, as a Ray job.

This package is sent as source, so it may import only the standard library, Ray and Ray Data's dependencies,
and it must run on Python 3.8. Ray pickles its functions by value to run them on other nodes. That works for
names imported with `from .module import name`, but not for a module imported as a whole.

Every module here is loaded, so a function with `@Check` (see checks.py) needs no other registration.
"""
