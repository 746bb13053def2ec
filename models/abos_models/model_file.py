"""Finding a model's file and reading its description, without torch."""

from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from abos_models.errors import AbosError
from abos_models.settings import ModelInfo

FORMAT_VERSION = 1
BUILT_IN = Path(__file__).parent / "weights"


def find_model(name: str) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.safetensors")}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise AbosError(f"{name} is neither a model file nor a built-in model ({', '.join(sorted(built_in))})")
    return path


def read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise AbosError(f"{path} is not a safetensors file, or is damaged ({error})") from error


def read_info(path: Path) -> ModelInfo:
    metadata = read_metadata(path)
    version = metadata.get("format_version", "")
    if not version.isdecimal() or "info" not in metadata:
        raise AbosError(f"{path} was not written by `abos train`")
    if int(version) > FORMAT_VERSION:
        raise AbosError(f"{path} has format version {version}; this abos reads up to {FORMAT_VERSION}. Update abos")
    try:
        return msgspec.json.decode(metadata["info"], type=ModelInfo)
    except msgspec.DecodeError as error:
        raise AbosError(f"{path} has settings that this abos cannot use: {error}") from error
