"""What `handvox bench` measures with."""
