"""HandVoxNet++'s networks at their published sizes: a file for each box of its first figure."""
