"""Networks, the scene generator, training and evaluation."""
