#!/usr/bin/env bash
# Rebuilds the viewer's copy of three.js, with only the parts that scene.js imports. Needs Node.js.
set -euo pipefail
target="$(cd "$(dirname "$0")/.." && pwd)/service/handvox/server/viewer/three.min.js"
scratch="$(mktemp -d)"
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
npm install --silent three@0.188.0 esbuild@0.28.2
npx esbuild --bundle --minify --format=esm --outfile="$target" <<'JS'
export {
  BufferAttribute, BufferGeometry, Color, DirectionalLight, DoubleSide, HemisphereLight, Mesh, MeshLambertMaterial,
  PerspectiveCamera, Points, PointsMaterial, Scene, Vector3, WebGLRenderer,
} from "three";
export { OrbitControls } from "three/addons/controls/OrbitControls.js";
JS
