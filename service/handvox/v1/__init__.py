"""Generated from proto/handvox/v1 by `make stubs`."""
