"""Turning results that were made elsewhere into a run."""
