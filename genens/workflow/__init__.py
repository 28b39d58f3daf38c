"""The whole job on a table: fit it, predict others, and add labels. The commands call these."""
