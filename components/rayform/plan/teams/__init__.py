"""Teams that share a platform's pools through Kueue."""
