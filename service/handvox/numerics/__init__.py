"""Array types, kernels and geometry that know nothing of hands."""
