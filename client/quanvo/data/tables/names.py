"""What the name of a column says about it."""

import re

from quanvo_circuits.caching import cached

from ..description import Role

# Within a role, a name in an earlier group wins.
NAMES: dict[Role, tuple[str, str]] = {
    "label": ("label labels class target classlabel classval classname", "y category outcome activity"),
    "id": (
        "id series seriesid case caseid instance instanceid uniqueid itemid",
        "sequence recording trial sample sampleid subject subjectid patient name",
    ),
    "time": (
        "time t step timestep timepoint timepoints timeindex timeidx timestamp",
        "date datetime ds frame",
    ),
    "channel": ("channel channelid dim dimension dimid variable", "sensor feature kind axis"),
}
TIME_STEMS = {"#", "t#", "time#", "step#", "day#", "hour#", "att#", "lag#"}
SUBJECT = re.compile(r"(subject|patient|participant|person|user)[\W_]*(id)?", re.I)
PART_OF_ID = re.compile(rf"{SUBJECT.pattern}|(session|recording|trial|repetition)[\W_]*(id)?", re.I)
PANDAS_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|index|level_0", re.I)
ROW_NUMBER = re.compile(rf"|#|no\.?|row|{PANDAS_INDEX.pattern}", re.I)
_ELECTRODE = r"(fp|af|f[ct]?|cp?|tp?|po?|o)(\d\d?|z)|(ch|chan|channel|sensor|electrode|lead)[\W_]*\d+"
SENSOR = re.compile(rf"{_ELECTRODE}|[agm]?[xyz]|\D*[\W_][xyz]|([xyz][\W_]?)?(axis|acc|gyr|mag)\D*", re.I)

_ROLES = {
    name: (role, rank) for role in NAMES for rank, group in enumerate(NAMES[role]) for name in group.split()
}
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|_m?s$")


@cached  # asked several times for each of thousands of columns
def role_of(name: str) -> tuple[Role | None, int]:
    """Return the role that a column's name suggests, if any, and its rank: 0 for a sure name."""
    name = _UNIT.sub("", name.strip())
    ends_in_id = re.search(r"[\W_](id|ID)$|[a-z]I[dD]$", name)
    return _ROLES.get(re.sub(r"[\W_]+", "", name).casefold(), ("id" if ends_in_id else None, 2))


def stem(name: str) -> str:
    """Return what the names of a series' steps have in common: `t#` for t0, t1 and `#` for 0.5 or a date."""
    name = re.sub(r"[\W_]*\d[\d\W_]*", "#", name.casefold())
    return re.sub(r"#[et]#z?", "#", name)
