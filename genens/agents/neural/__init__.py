"""Neural agents: perceptrons, any torch module, and a small network that imitates a model."""
