"""Private agents of the default pool. Their fitted state is plain arrays."""
