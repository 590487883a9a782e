"""Our own fits: from a formula and data to a fitted model."""
