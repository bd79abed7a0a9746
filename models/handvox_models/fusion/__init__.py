"""Calibrated RGB-D views to one labelled hand cloud (section 3.4 of the point cloud paper)."""
