import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handvox import Camera, Frame
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire import proto

SIDES = st.sampled_from([1, 7, 8, 64, 91, 1024, 1030])  # lengths of one to four bytes, and their borders


@given(SIDES, SIDES, st.sampled_from(["<u2", ">u2", "f4", "f8", "i4"]), st.booleans(), st.booleans())
def test_a_serialized_frame_is_read_back_whole_also_when_it_is_sent_again(height, width, dtype, compress, turned):
    depth = (np.arange(height * width) % 60000).astype(dtype).reshape(height, width)
    frame, request = Frame(depth.T if turned else depth, 1.5, np.eye(4)), pb.TrackRequest(frame={"number": 9})
    for _ in range(2):
        sent = pb.TrackRequest.FromString(proto.with_frame(request, frame, compress)).frame
        received = proto.read_frame(sent).decode(Camera(9, 9, 4, 4))
        np.testing.assert_array_equal(received.depth, frame.depth)
        np.testing.assert_array_equal(received.camera_to_world, np.eye(4))
        assert (sent.number, received.timestamp) == (9, 1.5)


@given(SIDES, SIDES, st.booleans(), st.booleans())
def test_a_picture_of_any_size_is_read_back_beside_its_depth(height, width, compress, as_bgr):
    picture = np.random.default_rng(0).integers(256, size=(height, min(width, 91), 3), dtype="u1")
    frame = Frame(np.ones((7, 8), "u2"), color=picture[..., ::-1] if as_bgr else picture)
    sent = pb.EstimateRequest.FromString(proto.with_frame(pb.EstimateRequest(), frame, compress)).frame
    received = proto.read_frame(sent).decode(Camera(9, 9, 4, 4))
    np.testing.assert_array_equal(received.depth, frame.depth)
    np.testing.assert_array_equal(received.color, frame.color)
