"""What another machine sends is refused as malformed, or is passed on whole and within bounds."""

import json

import attrs
import pytest
import trio
from hypothesis import given, settings
from trio.testing import memory_stream_one_way_pair

from shadowclone_hub.base.data import Malformed, converter, structure_json
from shadowclone_hub.link.messages import MOST_MESSAGE_BYTES, receive_message
from shadowclone_hub.link.transfers import BundleOrder, DeliveryNotice, Handover, Receipt
from shadowclone_hub.mcp.render import render
from shadowclone_hub.model import calls, results
from shadowclone_hub.model.bundles import Wanted
from shadowclone_hub.model.previews import PreviewAnswer, PreviewOrder
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.structured import from_tool_result, to_structured, to_tool_result
from tests.support.fuzzing import mangled, spoilt
from tests.support.own_node import RESULT_LIMIT
from tests.support.samples import sample, sample_data

MESSAGES = (BundleOrder, DeliveryNotice, Handover, Receipt, Wanted, PreviewAnswer, PreviewOrder)
ID = "abcd1234"
RESULTS = {
    calls.Get(id=ID): attrs.evolve(sample(results.Detail), brief=False),
    calls.Get(id="0" * 8 + "-0000" * 3 + "-" + "0" * 12): sample(results.SessionDetail),
    calls.Sessions(): sample(results.SessionList),
    calls.ListClones(): sample(results.Listing),
    calls.Preview(id=ID): sample(results.Written),
    calls.Stop(id=f"s{ID}"): sample(results.Scheduled),
    calls.Stop(id=ID): Refusal("needs_confirm", "Sure?", "r", "abc", risk="A loss"),
}


def framed(body):
    return len(body).to_bytes(4) + body


async def received(data, kind):
    sender, receiver = memory_stream_one_way_pair()
    await sender.send_all(data)
    await sender.aclose()
    return await receive_message(receiver, kind)


@pytest.mark.parametrize("kind", MESSAGES)
def test_a_streams_message_is_refused_or_is_the_same_when_passed_on(kind):
    good = json.dumps(sample_data(kind)).encode()
    assert trio.run(received, framed(good), kind) == sample(kind)

    @settings(max_examples=25)
    @given(spoilt([sample_data(kind)]).map(str.encode).map(framed) | mangled(framed(good)))
    def check(sent):
        try:
            message = trio.run(received, sent, kind)
        except (Malformed, trio.BrokenResourceError):
            return
        assert structure_json(json.dumps(converter.unstructure(message)), kind) == message

    check()


async def test_a_streams_message_may_reach_its_limit_and_not_pass_it():
    largest = b'{"delivered": true}'.ljust(MOST_MESSAGE_BYTES)
    assert await received(framed(largest), Receipt) == Receipt(delivered=True)
    with pytest.raises(Malformed):
        await received(framed(largest + b" "), Receipt)


@pytest.mark.parametrize("call", RESULTS, ids=lambda call: type(RESULTS[call]).__name__)
def test_a_nodes_result_is_malformed_or_fits_what_a_client_gets(call):
    good = to_tool_result(RESULTS[call])
    assert type(from_tool_result(call, good)) is type(RESULTS[call])

    @settings(max_examples=40)
    @given(spoilt([good]))
    def check(text):
        try:
            result = from_tool_result(call, json.loads(text))
        except Malformed:
            return
        assert len(json.dumps(to_structured(result), allow_nan=False)) < RESULT_LIMIT
        assert len(render(result).encode().decode()) < RESULT_LIMIT

    check()
