"""The checks that run inside the cluster, as a Ray job.

This package is sent as source, so it may import only the standard library, Ray and what Ray Data brings,
and must run on Python 3.8. Its functions reach other nodes by value, which works for names imported with
`from .module import name` and not for the modules themselves.
"""
