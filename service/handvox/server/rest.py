"""REST, and the endpoints of operations."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response, Security
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from handvox.bundles.bundle import SHIPPED, digest
from handvox.drawing.overlays import preview_jpeg
from handvox.errors import BadCameraError
from handvox.estimator import HandEstimator
from handvox.frames.array_files import decode_npy
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera
from handvox.frames.camera_fields import Size
from handvox.frames.camera_files import parse_calibration
from handvox.frames.frame import Frame
from handvox.hand.layout import Layout
from handvox.hand.rig import rigged_glb
from handvox.hand.topology import Topology, topology_of
from handvox.options import Axes, Options, Side, described
from handvox.result import Refusal, Result
from handvox.server.service import Service
from handvox.server.uploads import PARTS, uploaded
from handvox.wire.json import to_json, to_packed
from handvox.wire.query import ESTIMATE_PARAMETERS, openapi_parameters, sort_values
from handvox.wire.request import EncodedFrame
from handvox.wire.schema import json_schema

_JSON, _BYTES, _GLB, _JPEG = "application/json", "application/octet-stream", "model/gltf-binary", "image/jpeg"
_FILE = {"type": "string", "format": "binary"}
_FRAME_BODY = {
    "required": True,
    "description": "A 16-bit PNG, TIFF, PGM, .npy or .npz file, or raw pixels; for the color model, a picture. "
    "Or a form with that as `frame`, and perhaps its picture as `color`, a camera file and a .npy table of rays.",
    "content": {
        _BYTES: {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "required": ["frame"], "properties": dict.fromkeys(PARTS, _FILE)}
        },
    },
}


@dataclass(frozen=True)
class _Error:
    error: Refusal


@dataclass(frozen=True)
class _Model:
    name: str
    backend: str
    device: str
    precision: str
    input: str
    sha256: str
    version: str | None = None


@dataclass(frozen=True)
class _Models:
    models: list[_Model]


@dataclass(frozen=True)
class _TopologyParameters:
    axes: Axes = described("opencv", "As in the requests whose results it goes with.")
    model: str | None = described(None, "Default: the server's first.")


@dataclass(frozen=True)
class _RigParameters:
    side: Side = described("right", "Which hand.")


def _documented(content: dict[str, Any], *parameters: Any, frame_body: bool = False) -> dict[str, Any]:
    """The OpenAPI of a route. Handlers parse their own requests, so that every transport refuses alike."""
    refused = {
        "description": "Refused. The message names the cause and the cure.",
        "content": {_JSON: {"schema": json_schema(_Error)}},
    }
    statuses = (400, 401, 403, *((408, 413, 503) if frame_body else ()))
    answer = {"description": "The answer.", "content": {media: {"schema": schema} for media, schema in content.items()}}
    extra = {"parameters": openapi_parameters(*parameters)} | ({"requestBody": _FRAME_BODY} if frame_body else {})
    return {
        "responses": {200: answer, **dict.fromkeys(statuses, refused)},
        "openapi_extra": extra,
        "response_class": Response,
    }


def _parse(service: Service, request: Request, parts: dict[str, bytes]) -> tuple[Callable[[], Frame], Options]:
    """What decodes the frame and gives it its camera, and the options."""
    lens, options, framing = sort_values(request.query_params.multi_items(), *ESTIMATE_PARAMETERS)
    sent = EncodedFrame(parts["frame"], lens.get("width"), lens.get("height"), color=parts.get("color", b""), **framing)
    encoded, asked = service.routed(sent, Options(**options))
    if service.takes_pictures(asked):
        return partial(encoded.decode, None), asked
    calibration = Calibration(parse_calibration(parts["camera"])) if parts.get("camera") else None

    def camera(size: Size | None) -> Camera:
        values = (calibration.fields(size) if calibration else {}) | lens
        if parts.get("rays"):
            values["rays"] = decode_npy(parts["rays"])
        elif isinstance(values.get("rays"), str):
            raise BadCameraError("send the table of rays as a .npy file, in a form's part named rays")
        return Camera(**values)

    if len(parts) == 1:  # which can be refused before it waits in the queue
        return partial(encoded.decode, camera(None)), asked
    return partial(encoded.decode_for, camera), asked


async def _unless_caller_leaves(request: Request, work: Awaitable[Result]) -> Result:
    answer, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ConnectionResetError
        return answer.result()
    finally:
        answer.cancel()
        leaving.cancel()


@cache
def _topology_json(layout: Layout, axes: Axes) -> bytes:
    return to_json(topology_of(layout, axes))


def _described(estimator: HandEstimator) -> _Model:
    """A manifest holds the hash of each of its bundle's files, so its own hash stands for the whole model."""
    bundle, backend = estimator.bundle, estimator.backend
    halves = [half for half in (bundle, bundle.color) if half]
    sha256 = digest(json.dumps([half.manifest for half in halves], sort_keys=True).encode())
    release = version("handvox") if all(half.folder.parent == SHIPPED for half in halves) else None
    own = "+".join(str(half.manifest["version"]) for half in halves if "version" in half.manifest)
    return _Model(bundle.name, backend.name, backend.device, backend.precision, bundle.modality, sha256, own or release)


def rest_routes(service: Service) -> APIRouter:
    # This only gives /docs its Authorize button. Handlers check the key, so that every transport refuses alike.
    key = Security(HTTPBearer(scheme_name="API key", auto_error=False))
    router, previewing = APIRouter(dependencies=[key] if service.settings.api_key else []), asyncio.Lock()
    models = to_json(_Models([*map(_described, service.models.values())]))

    def authorize(request: Request) -> None:
        service.authorize(request.headers.get("authorization"))

    @router.post("/v1/estimate", **_documented({_JSON: json_schema(Result)}, *ESTIMATE_PARAMETERS, frame_body=True))
    async def estimate(request: Request) -> Response:
        """The hands in one frame. With `Accept: application/octet-stream`, vertices come as packed floats."""
        with service.telemetry.request("rest", request.scope["request_id"], request.headers.get("traceparent")):
            authorize(request)
            with service.request_slot():
                async with uploaded(service, request) as parts:
                    parsed = (
                        _parse(service, request, parts)
                        if len(parts) == 1
                        else await asyncio.to_thread(_parse, service, request, parts)
                    )
                    result = await _unless_caller_leaves(request, service.estimate(*parsed))
            if request.headers.get("accept") == _BYTES:
                return Response(to_packed(result), media_type=_BYTES)
            return Response(to_json(result), media_type=_JSON)

    @router.post("/v1/preview", **_documented({_JPEG: _FILE}, *ESTIMATE_PARAMETERS, frame_body=True))
    async def preview(request: Request) -> Response:
        """The frame as a grey picture, since browsers cannot read 16-bit files. Takes what `estimate` takes."""

        def draw(parts: dict[str, bytes]) -> Response:
            frame = _parse(service, request, parts)[0]()
            return Response(
                preview_jpeg(frame, None), headers={"X-Frame-Width": str(frame.pixels.shape[1])}, media_type=_JPEG
            )

        authorize(request)
        with service.request_slot():
            async with uploaded(service, request) as parts, previewing:
                return await asyncio.to_thread(draw, parts)

    @router.get("/v1/topology", **_documented({_JSON: json_schema(Topology)}, _TopologyParameters))
    async def get_topology(request: Request) -> Response:
        """The mesh's triangles, rest pose, UVs and skin weights."""
        authorize(request)
        asked = _TopologyParameters(**sort_values(request.query_params.multi_items(), _TopologyParameters)[0])
        return Response(_topology_json(service.estimator(asked.model).config.layout, asked.axes), media_type=_JSON)

    @router.get("/v1/topology.glb", **_documented({_GLB: _FILE}, _RigParameters))
    async def get_rig(request: Request) -> Response:
        """The hand at rest, rigged to OpenXR's joints."""
        authorize(request)
        (given,) = sort_values(request.query_params.multi_items(), _RigParameters)
        return Response(await asyncio.to_thread(rigged_glb, _RigParameters(**given).side), media_type=_GLB)

    @router.get("/v1/models", **_documented({_JSON: json_schema(_Models)}))
    async def get_models(request: Request) -> Response:
        """The models that this server holds, the default first."""
        authorize(request)
        return Response(models, media_type=_JSON)

    @router.get("/metrics", **_documented({"text/plain": {"type": "string"}}))
    async def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        authorize(request)
        return Response(generate_latest(service.telemetry.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def probe_routes(service: Service) -> APIRouter:
    """These need no key."""
    router = APIRouter()

    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        """200 while the process runs."""
        return {"status": "alive"}

    @router.get("/readyz", responses={503: {"description": "Warming up or draining."}})
    async def readyz() -> dict[str, str]:
        """200 once every model has reproduced its reference output, until the server drains."""
        service.check_ready(for_a_balancer=True)
        return {"status": "ready"}

    return router
