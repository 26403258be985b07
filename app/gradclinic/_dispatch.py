"""A diagnosis where the user asked for it: on the server that they named, or else here."""

import os
from http import HTTPStatus
from typing import Any

import gradclinic
from gradclinic._errors import GradclinicError
from gradclinic._local import diagnose_bundle
from gradclinic.projects.bundle import Bundle
from gradclinic.projects.explaining import explain_what_is_missing
from gradclinic_worker.model.errors import SandboxUnavailableError
from gradclinic_worker.model.report import Report

_SETTINGS = ("device", "timeout_s", "memory_mb", "gpu_memory_mb", "seed", "steps", "processes")


def given(**options: object) -> dict[str, Any]:
    """A server may have other defaults than ours, so only what was asked for is sent."""
    return {name: value for name, value in options.items() if value is not None}


def settings_in(asked: object) -> dict[str, Any]:
    """Those options of a job that a command or a tool passes on as it got them."""
    return given(**{name: getattr(asked, name) for name in _SETTINGS})


def diagnose_at(server: str | None, code: str | bytes, bundle: Bundle, **options: Any) -> Report:
    if server is None:
        return _diagnose_here(code, bundle, options)
    try:
        with gradclinic.Client(server, os.environ.get("GRADCLINIC_API_KEY")) as client:
            report = client.diagnose(code, **bundle.under(options))
    except GradclinicError as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            message = "The server needs one of its API keys. Put it in GRADCLINIC_API_KEY."
            raise GradclinicError(message, status=error.status) from None
        raise
    explain_what_is_missing(report, bundle)
    return report


def _diagnose_here(code: str | bytes, bundle: Bundle, options: dict[str, Any]) -> Report:
    try:
        return diagnose_bundle(code, bundle, **options)
    except GradclinicError as error:
        if isinstance(error.__cause__, SandboxUnavailableError):
            message = f"{error}\nOr use a gradclinic server: add `--server URL`."
            raise GradclinicError(message) from error
        raise
