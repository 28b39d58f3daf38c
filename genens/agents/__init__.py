"""The estimators that can join an ensemble, one to a file, and the protocol that they share."""
