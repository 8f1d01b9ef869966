"""The cases that do not pass, and why. A case that starts to pass must leave this list.

An imprecise case is the exception: whether it passes depends on how the processor rounds.
"""

import re

# (cases, routes or None for all, outcome, reason)
KNOWN_FAILURES = [
    (
        r"bernoulli(_double|_seed)?(_expanded)?|training_dropout(_default)?(_mask)?",
        None,
        "wrong",
        "the stored answer is one draw of NumPy's random stream, which ONNX does not specify",
    ),
    (
        r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        None,
        "wrong",
        "the stored answer counts the overhang of the last window; ONNX Runtime does not",
    ),
    (
        r"attention_4d_causal_fp16_expanded",
        ("numpy", "native", "pytorch"),
        "imprecise",
        "the tolerance is one float16 step, and the stored answer rounds its sums in another order",
    ),
    (
        r"dft_inverse(_opset19)?",
        ("pytorch", "native"),
        "imprecise",
        "the stored answer is 1.9e-7 of rounding noise for a true 0, and atol is 1e-7",
    ),
    (r"image_decoder_\w+", ("pytorch",), "refused", "torch alone cannot decode images"),
]


def expected_status(name, route):
    for pattern, routes, status, _ in KNOWN_FAILURES:
        if re.fullmatch(pattern, name) and (routes is None or route in routes):
            return status
    return "passed"


def is_expected(status, name, route):
    expected = expected_status(name, route)
    # Ten random flags now and then equal the stored ones.
    may_pass = expected == "imprecise" or name.startswith("bernoulli")
    return status in ("skipped", expected) or (status == "passed" and may_pass)
