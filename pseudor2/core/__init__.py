"""Links, designs, the fitted model, its variance, the solver and the block runner."""
