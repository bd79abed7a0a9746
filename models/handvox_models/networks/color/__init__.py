"""The networks of "Local and Global Point Cloud Reconstruction for 3D Hand Pose Estimation" (Yu et al., 2021)."""
