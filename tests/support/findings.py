"""Checking findings and refusals.

A `kind` is a code. Where one code covers several cases, a colon and a pattern of the message may
follow it, as in "row-invalid: the answer is".
"""

import re
from contextlib import contextmanager

import pytest

from msm_ab_tools import MsmAbError


def codes(findings):
    return {item["code"] if isinstance(item, dict) else item.code for item in findings}


def is_kind(item, kind):
    """`item` is a Finding, or one as JSON."""
    fields = item if isinstance(item, dict) else vars(item)
    code, _, pattern = kind.partition(": ")
    return fields["code"] == code and bool(re.search(pattern, fields["message"]))


def reported(findings, kind):
    return any(is_kind(item, kind) for item in findings)


def shows(text, kind):
    """Whether a command's output shows such a finding."""
    code, _, pattern = kind.partition(": ")
    return bool(re.search(rf"\[{code}\].*(?:{pattern})", text))


@contextmanager
def refused(kind, saying=""):
    with pytest.raises(MsmAbError) as caught:
        yield caught
    assert reported(caught.value.findings, kind), str(caught.value)
    assert saying in str(caught.value)
