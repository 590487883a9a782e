"""Maximum likelihood, with the group effects integrated out."""
