"""Small servers, relays and a private network for jobs and daemons to reach."""
