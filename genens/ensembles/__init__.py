"""Ensembles of agents, and the loop in which they come to agree."""
