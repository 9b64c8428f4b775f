"""Real Docker and Podman, their images, and an image registry."""
