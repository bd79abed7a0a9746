"""The `color` model's pipeline: a picture of one hand in; its joints and point cloud out, about its wrist.

Until they are reported, positions are in picture space: column, row, and depth at the hand's own pixels a metre.
"""
