"""What out-of-fold predictions say about a fit: scores, intervals and notes."""
