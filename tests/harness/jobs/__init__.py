"""Jobs and sessions that many tests send."""
