"""The part of npus.h that the package calls, for ctypes."""

import ctypes
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int, c_int32, c_int64, c_void_p
from pathlib import Path


class CTensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_char_p),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("scale", c_double),
        ("zero_point", c_int32),
    )


class CDiagnostic(ctypes.Structure):
    _fields_ = (
        ("severity", c_char_p),
        ("message", c_char_p),
        ("file", c_char_p),
        ("line", c_int),
        ("column", c_int),
        ("text", c_char_p),
    )


class COption(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("letter", c_char), ("value", c_char_p), ("commands", c_char_p), ("help", c_char_p))


class CTrade(ctypes.Structure):
    _fields_ = (("sram_bytes", c_int64), ("cycles", c_int64))


# Each function's result, and then its parameters. An `Npus *` and an `NpusModel *` are plain pointers here.
SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "npus_version": (c_char_p, []),
    "npus_create": (c_void_p, []),
    "npus_destroy": (None, [c_void_p]),
    "npus_set": (c_bool, [c_void_p, c_char_p, c_char_p]),
    "npus_option": (c_bool, [c_void_p, c_int, POINTER(COption)]),
    "npus_diagnostic": (c_bool, [c_void_p, c_int, POINTER(CDiagnostic)]),
    "npus_load": (c_void_p, [c_void_p, c_char_p]),
    "npus_import": (c_void_p, [c_void_p, c_char_p]),
    "npus_free": (None, [c_void_p]),
    "npus_rewrite": (c_bool, [c_void_p]),
    "npus_quantize": (c_void_p, [c_void_p]),
    "npus_compile": (c_void_p, [c_void_p]),
    "npus_lower": (c_void_p, [c_void_p]),
    "npus_sweep": (POINTER(CTrade), [c_void_p, POINTER(c_int)]),
    "npus_text": (c_char_p, [c_void_p]),
    "npus_summary": (c_char_p, [c_void_p]),
    "npus_statistics": (c_char_p, [c_void_p]),
    "npus_report": (c_char_p, [c_void_p]),
    "npus_input": (c_bool, [c_void_p, c_int, POINTER(CTensor)]),
    "npus_run": (c_bool, [c_void_p, POINTER(CTensor), c_int]),
    "npus_output": (c_bool, [c_void_p, c_int, POINTER(CTensor)]),
    "npus_save": (c_bool, [c_void_p, c_char_p]),
    "npus_export": (c_bool, [c_void_p, c_char_p]),
    "npus_verify_rules": (c_bool, [c_void_p, POINTER(c_char_p), c_int, POINTER(c_char_p)]),
}

library = ctypes.CDLL(str(Path(__file__).with_name("libnpus.so")))
for name, (result, parameters) in SIGNATURES.items():
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters


def decoded(text: bytes) -> str:
    """A message may quote bytes of a damaged file, which need not be UTF-8."""
    return text.decode(errors="replace")
