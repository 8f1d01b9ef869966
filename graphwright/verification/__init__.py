"""Running two models on the same inputs, and judging their results.

``written`` proves a conversion, and ``pairs`` compares any two models. Both hand two ``Side``
objects to the one judge, in ``trial``.
"""

from graphwright.verification.pairs import verify
from graphwright.verification.verdict import Status, Verdict
from graphwright.verification.written import Written, verify_written

__all__ = ["Status", "Verdict", "Written", "verify", "verify_written"]
