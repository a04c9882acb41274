"""Where EM starts: a sample of the rows, k-means, and a search among starts."""
