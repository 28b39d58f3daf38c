"""Trees, kernels, graphs, linear models and Gaussian processes: agents that fit in one go."""
