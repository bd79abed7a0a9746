#!/usr/bin/env bash
# One frame over gRPC. Usage: grpcurl.sh FRAME.png [HOST:PORT]. The intrinsics are the demo frame's.
set -euo pipefail
grpcurl -plaintext -d @ "${2:-127.0.0.1:50051}" handvox.v1.HandService/Estimate <<JSON
{"frame": {"data": "$(base64 <"$1" | tr -d '\n')"}, "camera": {"fx": 476, "fy": 476, "cx": 319.5, "cy": 239.5}}
JSON
