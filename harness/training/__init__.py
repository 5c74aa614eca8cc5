"""The one training loop, its engines, and what keeps a run safe."""
