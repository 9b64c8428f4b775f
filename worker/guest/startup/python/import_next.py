"""Imports the `sitecustomize` that ours hides, if there is one. Every Python 3 must be able to run this."""

import sys

sys.path.remove("/run/sandq")
sys.path_importer_cache.pop("/run/sandq", None)
__import__("sitecustomize")
raise ImportError(name="sitecustomize")  # `site` ignores this error, and the other module stays loaded.
