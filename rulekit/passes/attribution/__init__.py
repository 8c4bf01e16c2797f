"""Find the score that reasons explain, and share it out among the inputs."""
