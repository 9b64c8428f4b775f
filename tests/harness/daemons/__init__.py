"""sandq's dispatchers and workers, as a cluster or as one local worker."""
