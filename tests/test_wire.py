import contextlib
import pickle
import struct

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from harness.jobs import job
from quanvo_circuits import wire
from quanvo_circuits.contract.errors import BadCall, LimitExceeded, QuanvoError, VersionMismatch
from quanvo_circuits.request import Request

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
MESSAGE = wire.to_binary(Request.parse(job(gradients=["inputs"], cotangent=[[1.0], [2.0]])))
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2**63) | st.floats() | st.sampled_from(["<f4", "|O", "<U9"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["$array", "patches"]), inner)
    ),
    max_leaves=8,
)


def framed(header, data=b""):
    text = orjson.dumps(header)
    return struct.pack("<3sBI", b"QNV", 1, len(text)) + text + bytes(-len(text) % 8) + data


@seeded
@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["<f4", ">f8", "<i8", "u1", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
        ),
        max_size=3,
    )
)
def test_arrays_survive_the_binary_format_in_any_layout(values):
    sent = {str(n): {"array": array.T} for n, array in enumerate(values)}
    received = wire.from_binary(wire.to_binary(sent))
    for name, holder in sent.items():
        array = received[name]["array"]
        np.testing.assert_array_equal(array, holder["array"])
        assert (array.shape, array.dtype.name) == (holder["array"].shape, holder["array"].dtype.name)
        assert array.flags.writeable


def test_a_message_built_as_the_docs_describe_is_read():
    message = framed({"x": {"$array": ["<f4", [1, 2]]}}, struct.pack("<2f", 0.5, 2))
    assert wire.from_binary(message)["x"].tolist() == [[0.5, 2]]


@seeded
@given(st.integers(0, len(MESSAGE)), st.integers(0, 20), st.binary(max_size=8))
def test_a_damaged_message_raises_only_quanvos_errors(position, removed, inserted):
    with contextlib.suppress(QuanvoError):
        Request.parse(wire.from_binary(MESSAGE[:position] + inserted + MESSAGE[position + removed :]))


@seeded
@given(DOCUMENTS, st.binary(max_size=16))
def test_no_header_makes_a_request_out_of_noise(document, data):
    with pytest.raises(QuanvoError):
        Request.parse(wire.from_binary(framed({"patches": {"$array": document}, "circuit": document}, data)))


@pytest.mark.parametrize(
    ("message", "error", "words"),
    [
        (pickle.dumps({}), BadCall, "not in the binary format"),
        (b"QNV\x02" + MESSAGE[4:], VersionMismatch, "same release"),
        (MESSAGE[:-1], BadCall, "ends inside an array"),
        (MESSAGE + b"\0", BadCall, "header describes"),
        (framed({"x": {"$array": ["|O", [1]]}}, bytes(8)), BadCall, "expected an array"),
        (framed({"x": {"$array": ["<f8", [2**19, 2**20]]}}), BadCall, "ends inside an array"),
        (framed(orjson.loads("[" * 17 + "]" * 17)), LimitExceeded, "max_nesting"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(message, error, words):
    with pytest.raises(error, match=words):
        wire.from_binary(message)
