"""From class folders to chips in memory, split for training and for the threshold."""
