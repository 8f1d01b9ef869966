"""Optional dependencies, imported only when the job at hand needs them."""

from importlib import import_module
from typing import Any

from graphwright.errors import GraphwrightError

_EXTRAS = {
    "huggingface_hub": "hub",
    "onnxruntime": "verify",
    "openvino": "openvino",
    "timm": "transformers",
    "torch": "torch",
    "transformers": "transformers",
}


class UnavailableError(GraphwrightError):
    """A framework is not installed, or cannot run the model at hand."""


class RejectedError(UnavailableError):
    """A framework tried to load the model, and failed."""


class NoKernelError(RejectedError):
    """The framework lacks something that the model needs, which is no fault of the model."""


class CrashError(GraphwrightError):
    """The worker process that a framework runs in died, or used up its time."""


def require(module: str, extra: str = "") -> Any:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except (ImportError, OSError, RuntimeError) as error:  # A broken library gives any of them.
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == module
        state = "is not installed" if is_absent else f"is installed, but does not import: {error}"
        command = f"pip install 'graphwright[{extra or _EXTRAS[module]}]'"
        raise UnavailableError(f"{module} {state} ({command})") from None


def is_installed(module: str) -> bool:
    """Whether an optional dependency can be imported. This imports it."""
    try:
        require(module)
    except UnavailableError:
        return False
    return True
