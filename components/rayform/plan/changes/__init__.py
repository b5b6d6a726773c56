"""Decides what an update does, for the preview's warnings, `whenBusy` and a pull request's comment."""
