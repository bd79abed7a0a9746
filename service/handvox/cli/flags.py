"""Flags that derive from dataclasses, and flags that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from handvox.frames.decode import RawType
from handvox.options import described


def expanded(name: str, *, environment: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's dataclass parameter by one flag for each field."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command)
        kind, parameters = signature.parameters[name].annotation, []
        for parameter in signature.parameters.values():
            own = [parameter] if parameter.name != name else [_flag(field, environment) for field in fields(kind)]
            parameters += [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own]

        @wraps(command)
        def wrapper(**values: Any) -> None:
            gathered = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
            command(**values, **{name: gathered})

        wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _flag(field: Any, environment: bool) -> inspect.Parameter:
    option = typer.Option(
        "--" + field.name.replace("_", "-"),
        help=field.metadata["description"],
        envvar=f"HANDVOX_{field.name.upper()}" if environment else None,
    )
    kind = str | None if field.name == "box" else field.type
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[kind, option]
    )


@dataclass(frozen=True)
class Reading:
    camera: Path | None = described(
        None, "A calibration file of any common tool, or fx fy cx cy as text. Default: the source's own."
    )
    fov: float | None = described(None, "With no intrinsics: the view's width in degrees. Errors in it move the hand.")
    depth_unit: float | None = described(None, "Metres per stored unit, in place of the camera's.")
    fps: float | None = described(None, "Give files' frames timestamps at this rate.")
    dtype: RawType = described("uint16", "The type of raw files' pixels.")
    topic: str | None = described(None, "A bag's depth topic, if it has several.")


Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that handvox did not write.")]
MeshFormat = Literal["ply", "obj", "glb"]
Model = Annotated[str, typer.Option(help="A shipped model, or a bundle's folder.")]
BackendName = Annotated[str, typer.Option("--backend", help="auto, cpu, cpu-fp32, cuda, onnx-cuda, tensorrt or torch.")]
