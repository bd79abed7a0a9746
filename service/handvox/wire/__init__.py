"""Requests and results as they travel: JSON, packed JSON and protobuf, all derived from the dataclasses."""
