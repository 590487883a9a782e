"""What the samplers share: running chains until they have mixed, and exact special draws."""
