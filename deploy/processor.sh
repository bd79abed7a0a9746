#!/bin/sh
# Prints the same on machines for which Numba compiles the same code.
sed '/^$/q' /proc/cpuinfo | grep -E '^(vendor_id|cpu family|model|flags|Features|CPU part)' | cksum
