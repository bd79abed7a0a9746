"""What handvox asks of the machine and of the installed packages."""
