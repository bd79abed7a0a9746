"""The viewer and the example page in Chromium. They share one browser, whose camera plays a rendered clip."""

import io
import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy.spatial import KDTree
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from handvox import Frame, topology
from handvox.demo import CLIP, FOLDER, FRAME
from handvox.hand.cloud import PART_COLOURS
from handvox.server.view import View
from handvox.wire.json import to_packed
from handvox_models.synthesis.photos import picture_beside, staged_photo
from support import HANDVOX, INTRINSICS, Server, encoded, render, staged, tool

expect.set_options(timeout=60_000)
RIGHT_HAND = re.compile(r"^right hand, score [01]\.\d\d$")
DEMO_FILES = [FRAME, FOLDER / "camera.json"]


@pytest.fixture(scope="module")
def photo():
    return staged_photo()


@pytest.fixture(scope="module")
def browser(tmp_path_factory, photo):
    path, clip = tool("chromium"), tmp_path_factory.mktemp("webcam") / "clip.mjpeg"
    clip.write_bytes(b"".join(encoded(np.roll(photo, shift, 1), "JPEG", quality=95) for shift in (0, 1, 2, 1)))
    flags = ["--enable-unsafe-swiftshader", "--disable-quic", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*flags, f"--use-file-for-fake-video-capture={clip}"]
        )


@pytest.fixture
def new_page(browser):
    """Pages fail their test on a script error, or on a request to another host.

    They ask for reduced motion, so clips start paused: WebGL is slow without a GPU.
    """
    faults, own = [], re.compile(r"http://127\.0\.0\.1|https?://\w+\.example/|data:|blob:")  # tests answer for .example
    with ExitStack() as stack:

        def opened(**options):
            usual = {"viewport": {"width": 800, "height": 600}, "reduced_motion": "reduce"}
            page = stack.enter_context(browser.new_page(**usual | options))
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: own.match(sent.url) or faults.append(sent.url))
            return page

        yield opened
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def viewer(page, server):
    page.goto(server.url)
    in_state(page, "Paused")
    return page


def in_state(page, state):
    expect(page.locator("#state")).to_have_text(state)


def says(page, words, where="#message"):
    expect(page.locator(where)).to_contain_text(words)


def file(name, content):
    data = content.read_bytes() if isinstance(content, Path) else content
    return {"name": name, "mimeType": "", "buffer": data if isinstance(data, bytes) else json.dumps(data).encode()}


def drop(page, *paths):
    """As the system's own drag does, which can hold folders."""
    session, data = page.context.new_cdp_session(page), {"items": [], "files": list(map(str, paths))}
    drag = {"x": 200, "y": 200, "data": data | {"dragOperationsMask": 1}}
    for kind in ("dragEnter", "dragOver"):
        session.send("Input.dispatchDragEvent", {"type": kind, **drag})
    expect(page.locator("body")).to_have_class(re.compile("dragging"))
    session.send("Input.dispatchDragEvent", {"type": "drop", **drag})


def type_camera(page, **values):
    for name, value in values.items():
        page.fill(f"[name={name}]", str(value))
        page.locator(f"[name={name}]").blur()


def pixels(page, canvas):
    return np.asarray(Image.open(io.BytesIO(page.locator(canvas).screenshot())).convert("RGB")).astype(int)


def skin(page, canvas="#mesh"):
    """Where a right hand is drawn, and where a left."""
    red, _, blue = np.moveaxis(pixels(page, canvas), -1, 0)
    return red > blue + 40, blue > red + 40


def shows_a_hand(page):
    expect(page.locator("#hands")).to_have_text(RIGHT_HAND)
    expect(page.locator("#latency")).to_have_text(re.compile(r"\d+ ms"))
    return skin(page)[0].mean() > 0.02 and (np.ptp(pixels(page, "#picture"), axis=-1) > 150).mean() > 0.002


def shows_no_hand(page):
    expect(page.locator("#hands")).to_be_empty()
    expect(page.locator("#picture")).to_be_hidden()
    return not skin(page)[0].any()


def test_the_demo_clip_plays_pauses_and_turns_by_mouse_and_keys(new_page, server):
    page = new_page(reduced_motion="no-preference")
    held = []
    page.route("**/v1/models", lambda route: held.append(route))
    with page.expect_request("**/v1/models"):
        page.goto(server.url)
    in_state(page, "Loading")
    page.unroute("**/v1/models")
    expect(page.locator("#rate")).to_have_text(re.compile(r"\d+ fps"))
    page.keyboard.press("Space")
    in_state(page, "Paused")
    expect(page.locator("#rate")).to_be_empty()
    with page.expect_response("**/v1/estimate?*"):
        page.locator("#position").fill("40")
    page.set_input_files("#files", DEMO_FILES)
    in_state(page, "Still")
    assert shows_a_hand(page)

    def change():
        return (skin(page)[0] != before).mean()

    mesh, before = page.get_by_role("application", name="The hands in 3D"), skin(page)[0]
    mesh.drag_to(mesh, target_position={"x": 120, "y": 150})
    assert change() > 0.01
    page.click("#reset")
    assert change() < 0.001
    mesh.press("ArrowLeft")
    assert change() > 0.005
    mesh.press("r")
    mesh.press("+")
    assert skin(page)[0].sum() > 1.2 * before.sum()


def test_one_camera_is_in_use_and_no_old_value_outlives_it(viewer, depth):
    in_use, fine_frame = viewer.locator("#camera-in-use"), encoded((depth.astype(int) * 8).astype("u2"))
    fine = [file("fine.png", fine_frame), file("camera.json", INTRINSICS | {"depth_unit": 0.000125})]
    viewer.set_input_files("#files", fine)
    says(viewer, "camera.json: fx 476", "#camera-in-use")
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)

    viewer.set_input_files("#files", FRAME)
    expect(viewer.locator("#hands")).to_have_text("no hand")
    type_camera(viewer, **INTRINSICS)
    expect(in_use).to_have_text("typed: fx 476.0, fy 476.0, cx 319.5, cy 239.5")
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)

    type_camera(viewer, fx=300, depth_unit="0,01")
    says(viewer, "max_distance")
    with viewer.expect_request("**/v1/estimate?*") as sent:
        viewer.set_input_files("#files", fine)
    assert "fx" not in sent.value.url and "depth_unit" not in sent.value.url
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)
    expect(viewer.locator("[name=fx]")).to_have_value("")

    viewer.set_input_files("#files", file("notes.txt", b"Recorded on Monday."))
    says(viewer, "notes.txt holds no camera", "#notes")
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)
    viewer.click("#clear-camera")
    says(viewer, "Depth needs its camera")
    assert shows_no_hand(viewer)

    viewer.set_input_files("#files", file("k.txt", b"476 476 319.5 239.5"))
    expect(in_use).to_have_text("k.txt")
    viewer.set_input_files("#files", file("camera.json", b'{"fx": '))
    says(viewer, "camera.json: the camera file cannot be parsed")
    says(viewer, "none", "#camera-in-use")


def test_a_dropped_folder_plays_in_order_past_its_other_files(viewer, tmp_path):
    for number in (8, 9, 10):
        shutil.copy(CLIP / f"{number:02}.png", tmp_path / f"{number}.png")
    (tmp_path / "11.png").write_bytes(FRAME.read_bytes()[:500])
    (tmp_path / "lens.json").write_bytes((CLIP / "camera.json").read_bytes())
    for name, text in {"answers.json": '{"side": "right"}', "timestamps.txt": "1\n2\n3\n4", "README": "x"}.items():
        (tmp_path / name).write_text(text)
    drop(viewer, tmp_path)
    expect(viewer.locator("#caption")).to_have_text("8.png")
    says(viewer, "lens.json: fx 238", "#camera-in-use")
    in_state(viewer, "Paused")
    viewer.locator("#position").fill("2")
    expect(viewer.locator("#caption")).to_have_text("10.png")
    with viewer.expect_websocket(lambda socket: "fx=238" in socket.url) as tracked:
        viewer.click("#pause")
    tracked.value.wait_for_event("framereceived", lambda answer: b'"frame":3' in answer and b'"id":0' in answer)
    says(viewer, "11.png: the file is truncated", "#notes")

    drop(viewer, *DEMO_FILES)
    in_state(viewer, "Still")
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)


def test_what_cannot_be_shown_takes_the_last_hand_away_and_says_what_to_do(viewer, depth):
    viewer.set_input_files("#files", [file("<b>cut.png", FRAME.read_bytes()[:500]), file("camera.json", INTRINSICS)])
    says(viewer, "truncated")
    expect(viewer.locator("#caption")).to_have_text("<b>cut.png")
    assert shows_no_hand(viewer)

    viewer.set_input_files("#files", file("it's $(mine).bag", b"#ROSBAG V2.0"))
    says(viewer, "handvox stream 'it'\\''s $(mine).bag' --view")

    viewer.set_input_files("#files", file("frame.raw", depth.astype("<u2").tobytes()))
    says(viewer, "give width and height")
    type_camera(viewer, width=640, height=480)
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)

    viewer.set_input_files("#files", file("0001.png", encoded(np.full((120, 160), 90, "u1"))))
    says(viewer, "8-bit picture holds no metric depth", "#notes")
    expect(viewer.locator("#hands")).to_have_text("no hand")
    expect(viewer.locator("#message")).not_to_contain_text("box")


def test_a_photo_shows_its_cloud_and_several_hands_stand_apart(viewer, photo, color):
    viewer.set_input_files("#files", file("hand.jpg", encoded(photo, "JPEG")))
    in_state(viewer, "Still")
    expect(viewer.locator("#hands")).to_have_text(RIGHT_HAND)
    expect(viewer.locator("#notes")).to_be_hidden()
    cloud = pixels(viewer, "#mesh")
    assert all((abs(cloud - colour).max(-1) < 12).sum() > 20 for colour in PART_COLOURS)

    both, side = np.hstack([photo, photo[:, ::-1]]), len(photo)
    one, other = (color.estimate(both, box=(x, 0, x + side, side), mesh=True) for x in (0, side))
    answer = to_packed(replace(one, hands=[replace(one.hands[0], side="right"), replace(other.hands[0], side="left")]))
    viewer.route("**/v1/estimate?*", lambda route: route.fulfill(body=answer))
    viewer.set_input_files("#files", file("both.jpg", encoded(both, "JPEG")))
    says(viewer, "left hand", "#hands")
    right, left = (np.nonzero(mask)[1] for mask in skin(viewer))
    assert np.quantile(right, 0.98) < np.quantile(left, 0.02)


def test_depth_goes_to_rgbd_with_the_picture_that_its_name_or_time_pairs_it_with(page, tmp_path):
    scene = staged()
    seen, frame = picture_beside(np.random.default_rng(0), scene), np.rint(render(scene) * 1000).astype("u2")
    camera = json.dumps(INTRINSICS | {"color": vars(seen.camera)}, default=np.ndarray.tolist).encode()
    depth, picture, misshapen = encoded(frame), encoded(seen.pixels), encoded(seen.pixels[:100])
    layouts = {  # the first frame and its picture, and then the second's
        "plain": ["1.png", "color/1.png", "2.png", "color/2.png"],
        "named": ["a_depth.png", "a_color.png", "b_depth.png", "b_color.png"],
        "timed": ["depth/7.10.png", "rgb/7.11.png", "depth/7.13.png", "rgb/7.14.png"],
    }
    for folder, names in layouts.items():
        for name, data in zip([*names, "camera.json"], [depth, picture, depth, misshapen, camera], strict=True):
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_bytes(data)

    with Server(tmp_path) as server:
        page.goto(server.url)
        with page.expect_response("**/v1/estimate?model=rgbd*"):
            page.set_input_files("#files", [file("a.png", depth), file("b.png", picture), file("camera.json", camera)])
        expect(page.locator("#hands")).to_have_text(RIGHT_HAND)
        expect(page.locator("#inset")).to_be_visible()
        for folder, names in layouts.items():
            page.set_input_files("#folder", tmp_path / folder)
            expect(page.locator("#caption")).to_have_text(f"{Path(names[0]).name} + {Path(names[1]).name}")
            expect(page.locator("#hands")).to_have_text(RIGHT_HAND)
        with page.expect_websocket() as tracked:
            page.click("#pause")
        tracked.value.wait_for_event("framereceived", lambda answer: b'"model":"rgbd"' in answer and b'"id"' in answer)
        says(page, "7.13.png + 7.14.png: the colour camera is for", "#notes")


def test_a_phone_has_wide_panes_that_hold_two_hands_and_answer_to_touch(new_page, server):
    page = new_page(viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
    page.goto(server.url)
    depth = np.rint(render(staged((-0.16, 0, 0.5), left_centre_m=np.array([0.22, 0.02, 0.55]))) * 1000).astype("u2")
    with page.expect_file_chooser() as chooser:
        page.tap("#open-files")
    chooser.value.set_files([file("two.png", encoded(depth)), file("camera.json", INTRINSICS)])
    expect(page.locator("#labels span")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(page.locator(pane).bounding_box()["height"] > 250 for pane in ("#picture", "#mesh"))
    before = skin(page)
    assert all(mask.mean() > 0.005 and mask.sum() == mask[4:-4, 4:-4].sum() for mask in before)

    session, box = page.context.new_cdp_session(page), page.locator("#mesh").bounding_box()

    def touch(start, end):
        for kind, columns in (("touchStart", start), ("touchMove", end), ("touchEnd", ())):
            points = [{"x": x, "y": box["y"] + 100, "id": finger} for finger, x in enumerate(columns)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([110, 250], [145, 215])
    assert skin(page)[0].sum() < 0.6 * before[0].sum()
    page.tap("#reset")
    assert (skin(page)[0] != before[0]).mean() < 0.001
    box = page.locator("#mesh").bounding_box()
    touch([150], [210])
    assert (skin(page)[0] != before[0]).mean() > 0.005


def test_a_page_that_is_no_secure_context_says_how_to_get_the_camera(page, server):
    def relay(route):
        answer = server.http.get(urlsplit(route.request.url).path)
        route.fulfill(status=answer.status_code, body=answer.content, content_type=answer.headers["content-type"])

    page.route("**/*", relay)
    page.goto("http://app.example/")
    page.click("#webcam")
    says(page, "localhost or HTTPS")


def test_stream_view_shows_its_stream_and_the_visitors_hand_and_stops_on_ctrl_c(page):
    with subprocess.Popen([*HANDVOX, "stream", "demo", "--view"], stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0])
            assert shows_a_hand(page)
            expect(page.locator("#camera")).to_be_hidden()
            page.click("#webcam")
            says(page, "Permission to use the camera was refused. Allow it")

            page.context.grant_permissions(["camera"])
            page.evaluate("""() => {
                const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
                navigator.mediaDevices.getUserMedia = async (wanted) => (window.opened = await open(wanted));
            }""")
            page.click("#webcam")
            in_state(page, "Live")
            expect(page.locator("#hands")).to_have_text(RIGHT_HAND)
            page.click("#pause")
            says(page, "Your camera", "#caption")
            assert shows_a_hand(page)
            page.get_by_role("button", name="Stop my camera").click()
            says(page, ".png", "#caption")
            assert page.evaluate("opened.active") is False
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]


def test_a_stream_that_stops_does_not_look_live_and_is_picked_up_again(page, unused_port, estimator, depth, camera):
    shown = Frame(depth), estimator.estimate(depth, camera, mesh=True), "opencv", 0.005
    with closing(View(unused_port, topology())) as view:
        page.goto(view.url)
        in_state(page, "Loading")
        view.show(*shown)
        page.get_by_role("button", name="Play").click()
        in_state(page, "Stalled")
    in_state(page, "Reconnecting")
    assert shows_no_hand(page)
    with closing(View(unused_port, topology())) as view:
        view.show(*shown)
        expect(page.locator("#hands")).to_have_text(RIGHT_HAND)


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_a_view_refuses_other_origins(origin):
    with closing(View(0, topology())) as view:
        assert httpx.post(f"{view.url}v1/estimate", headers={"Origin": origin}, trust_env=False).status_code == 403
        for path in ("view", "v1/track"):
            with pytest.raises(InvalidStatus, match="403"):
                connect(view.url.replace("http", "ws") + path, origin=origin, proxy=None)


def test_the_page_outlasts_a_restart_and_asks_for_a_key(page, photo, tmp_path, unused_port):
    with Server(tmp_path, "--http-port", unused_port, "--model", "depth") as first:
        page.goto(first.url)
        page.click("#webcam")
        says(page, "--model color")
        page.set_input_files("#files", [file("a.png", FRAME), file("b.jpg", encoded(photo, "JPEG"))])
        says(page, "lacks --model rgbd", "#notes")
        page.click("#home")
        in_state(page, "Playing")
    in_state(page, "Reconnecting")
    with Server(tmp_path, "--http-port", unused_port, "--api-key", "open sesame"):
        says(page, "needs its API key")
        page.fill("#key", "open sesame")
        page.locator("#key").press("Enter")
        in_state(page, "Playing")


def test_the_api_page_needs_no_cdn(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/v1/estimate")).to_be_visible()


def test_the_example_page_drives_a_rigged_hand_from_depth_and_from_a_webcam(page, server, hand, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "examples/track.html", tmp_path)
    install = [tool("npm"), "install", "--prefer-offline", "--no-audit", "--no-save", "--prefix", tmp_path]
    subprocess.run([*install, "three@0.188.0"], check=True, timeout=300)
    page.route(
        "https://*.example/**", lambda route: route.fulfill(path=tmp_path / urlsplit(route.request.url).path[1:])
    )
    page.context.grant_permissions(["camera", "local-network-access"])
    page.goto("https://other.example/track.html")
    page.fill("#server", server.url)
    page.click("#webcam")
    says(page, "--allow-origin https://other.example", "#status")

    page.goto("https://app.example/track.html")
    page.fill("#server", server.url)
    page.set_input_files("#files", [*sorted(CLIP.glob("*.png"))[:3], CLIP / "camera.json"])
    says(page, "frame 2: right hand", "#status")
    page.set_input_files("#files", DEMO_FILES)
    says(page, "frame 0: right hand", "#status")
    drawn = np.argwhere(skin(page, "#view")[0])[:, ::-1]
    expected = hand.vertices[:, :2] / hand.vertices[:, 2:] * INTRINSICS["fy"] + (320, 240)
    assert KDTree(drawn).query(expected)[0].mean() < 1.5 and KDTree(expected).query(drawn)[0].max() < 12

    page.click("#webcam")
    says(page, re.compile(r"frame [1-9]\d*: right hand"), "#status")
    assert skin(page, "#view")[0].mean() > 0.01
