"""The column names that say what a column is for."""

import re
from functools import lru_cache

# Within a role, a name in an earlier group wins.
NAMES = {
    "label": (
        ("label", "labels", "class", "target", "classlabel", "classval", "classname"),
        ("y", "category", "outcome", "activity"),
    ),
    "id": (
        ("id", "series", "seriesid", "case", "caseid", "instance", "instanceid", "uniqueid", "itemid"),
        ("sequence", "recording", "trial", "sample", "sampleid", "subject", "subjectid", "patient", "name"),
    ),
    "time": (
        ("time", "t", "step", "timestep", "timepoint", "timepoints", "timeindex", "timeidx", "timestamp"),
        ("date", "datetime", "ds", "frame"),
    ),
    "channel": (
        ("channel", "channelid", "dim", "dimension", "dimid", "variable"),
        ("sensor", "feature", "kind", "axis"),
    ),
}  # fmt: skip

_ROLES = {
    name: (role, rank)
    for role, groups in NAMES.items()
    for rank, group in enumerate(groups)
    for name in group
}
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|_m?s$")


@lru_cache(maxsize=2**15)  # asked several times for each of thousands of columns
def role_of(name: str) -> tuple[str, int] | None:
    """The role that a column's name suggests, and its rank: 0 for a sure name."""
    name = _UNIT.sub("", name.strip())
    if found := _ROLES.get(re.sub(r"[\W_]+", "", name).casefold()):
        return found
    return ("id", 2) if re.search(r"[\W_](id|ID)$|[a-z]I[dD]$", name) else None
