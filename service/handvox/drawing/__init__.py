"""Pictures of frames and results, for people to look at."""
