"""One batched engine for every model: strategies, and rules on what may come next."""
