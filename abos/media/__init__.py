"""Files to upright RGB frames, and the clocks that date them."""
