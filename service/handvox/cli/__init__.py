"""The `handvox` command."""
