"""Removes volunteers' IP addresses from outputs and error messages."""

import re
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

_HEX_GROUP = "[0-9a-f]{1,4}"
IP_ADDRESS_PATTERN = re.compile(
    rf"(?<!\d)(?:\d{{1,3}}\.){{3}}\d{{1,3}}(?!\d)"
    r"|(?:\d{1,3}-){3}\d{1,3}(?=\.[a-z])"  # embedded in a host name
    r"|(?<=ip[-_])(?:\d{1,3}[-_]){3}\d{1,3}"
    rf"|(?:{_HEX_GROUP}:){{5,7}}{_HEX_GROUP}"
    rf"|(?<![0-9a-z])(?:{_HEX_GROUP}(?::{_HEX_GROUP}){{0,6}})?::(?:{_HEX_GROUP}(?:[:.]{_HEX_GROUP}){{0,7}})?(?![0-9a-z])",
    re.IGNORECASE,
)


def quote_value(value: object) -> str:
    """Return `value` quoted for a message: on one line, at most 60 characters, with IP addresses redacted."""
    text = " ".join(IP_ADDRESS_PATTERN.sub("<address>", str(value)).split())
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def pseudonymise_ids(ids: pd.Series, is_address: Any = False) -> pd.Series:
    """Return `ids` with each IP address, and each id in the mask `is_address`, replaced by `anonymous-N`.

    N counts in order of appearance, because a hash of an address can be reversed by brute force.
    """
    if ids.dtype.kind in "biuf":
        return ids
    values = np.asarray(ids, dtype=object)
    unique_ids = pd.unique(values)
    flagged_ids = set(values[is_address]) if np.any(is_address) else set()
    addresses = [
        name
        for name in unique_ids
        if name in flagged_ids or (not pd.isna(name) and IP_ADDRESS_PATTERN.search(str(name)))
    ]
    if not addresses:
        return ids
    existing_ids = set(unique_ids)
    unused_pseudonyms = (name for number in count(1) if (name := f"anonymous-{number}") not in existing_ids)
    pseudonyms = pd.Series(values, index=ids.index).map(dict(zip(addresses, unused_pseudonyms, strict=False)))
    return ids.astype(object).mask(pseudonyms.notna().to_numpy(), pseudonyms.to_numpy()).infer_objects()
