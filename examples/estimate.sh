#!/usr/bin/env bash
# One frame over REST. Usage: estimate.sh FRAME.png [http://HOST:PORT]. The intrinsics are the demo frame's.
set -euo pipefail
curl --silent --show-error --fail-with-body --data-binary "@$1" \
  "${2:-http://127.0.0.1:8000}/v1/estimate?fx=476&fy=476&cx=319.5&cy=239.5&gestures=true"
