"""The stages that take frames to hands. `stages.py` has their order."""
