"""The suite forgives the rounding of torch's kernels, and no fault in the emitted code."""

import dataclasses

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.conformance.known_failures import is_expected
from tests.conformance.suite import judge, load_cases
from tests.support import routes


class GeluOffBy(TorchDispatchMode):
    """A processor on which torch's float32 GELU has this error."""

    def __init__(self, error):
        super().__init__()
        self.error = error

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.gelu.default and args[0].dtype == torch.float32:
            return (func(args[0].double(), **(kwargs or {})) + self.error).float()
        return func(*args, **(kwargs or {}))


def test_the_geglu_cases_pass_on_this_processor():
    cases = [case for name, case in load_cases().items() if "geglu" in name and case.is_plain]
    assert {judge(case, "pytorch").status for case in cases} == {"passed"}


@pytest.mark.parametrize(("error", "status"), [(4e-7, "passed"), (1e-4, "wrong")])
def test_a_kernel_may_be_off_by_rounding_and_no_more(error, status):
    with GeluOffBy(error):
        assert judge(load_cases()["geglu"], "pytorch").status == status


@pytest.mark.parametrize(
    "fault",
    [
        "F.gelu(x, approximate='tanh')",
        "F.gelu(x.bfloat16()).float()",
        "F.gelu(x) + 4e-7",  # As small as the error of torch's kernel, but ours.
    ],
)
def test_a_fault_in_the_emitted_code_is_caught(fault, monkeypatch):
    import_file = routes.import_file

    def import_with_fault(path):
        source = path.read_text()
        assert "F.gelu(" in source
        path.write_text(f"{source.replace('F.gelu(', 'faulty(')}\nfaulty = lambda x: {fault}\n")
        return import_file(path)

    monkeypatch.setattr(routes, "import_file", import_with_fault)
    status = judge(load_cases()["geglu"], "pytorch").status
    assert status in ("wrong", "imprecise")
    assert not is_expected(status, "geglu", "pytorch")


def test_a_case_listed_as_imprecise_may_pass_but_not_be_wrong():
    case = load_cases()["dft_inverse"]
    denoised = [np.where(abs(y) < 1e-6, 0, y) for y in case.expected]
    shifted = [y + np.float32(1e-3) for y in case.expected]
    for expected, is_allowed in [(case.expected, True), (denoised, True), (shifted, False)]:
        outcome = judge(dataclasses.replace(case, expected=expected), "pytorch")
        assert is_expected(outcome.status, case.name, "pytorch") == is_allowed
