import io
import re
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from handvox.demo import CLIP, FOLDER, FRAME
from handvox.hand.cloud import PART_COLOURS
from handvox_models.synthesis.photos import staged_photo
from support import HANDVOX, Server, encoded, tool

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, or on a request that leaves this machine."""
    opened, faults = browser.new_page(viewport={"width": 1100, "height": 600}), []
    opened.on("pageerror", faults.append)
    opened.on(
        "request", lambda sent: sent.url.startswith(("http://127.0.0.1", "data:", "blob:")) or faults.append(sent.url)
    )
    yield opened
    opened.close()
    assert not faults


def pixels(page, canvas):
    return np.asarray(Image.open(io.BytesIO(page.locator(canvas).screenshot())).convert("RGB")).astype(int)


def shows_a_hand(page):
    expect(page.locator("#hands")).to_have_text("right hand")
    expect(page.locator("#latency")).to_have_text(re.compile(r"\d+ ms"))
    mesh, depth = pixels(page, "#mesh"), pixels(page, "#depth")
    return (mesh[..., 0] > mesh[..., 2] + 40).mean() > 0.02 and (np.ptp(depth, axis=-1) > 100).mean() > 0.002


def test_the_demo_clip_plays_and_a_dropped_frame_can_be_orbited(page, server):
    page.goto(server.url)
    expect(page.locator("#rate")).to_have_text(re.compile(r"\d+ fps"))
    assert shows_a_hand(page)

    page.set_input_files("#files", FRAME)
    expect(page.locator("#message")).to_contain_text("the camera has no fx")
    page.set_input_files("#files", FOLDER / "camera.json")
    expect(page.locator("#rate")).to_have_text("")
    assert shows_a_hand(page)
    before = pixels(page, "#mesh")
    page.locator("#mesh").drag_to(page.locator("#mesh"), target_position={"x": 150, "y": 200})
    assert (abs(pixels(page, "#mesh") - before).max(-1) > 30).mean() > 0.01

    page.set_input_files(
        "#files", {"name": "<b>8 bits.png", "mimeType": "image/png", "buffer": encoded(np.ones((480, 640), "u1"))}
    )
    expect(page.locator("#message")).to_contain_text("crop the picture")
    expect(page.locator("#caption")).to_have_text("<b>8 bits.png")


def test_the_api_page_needs_no_cdn(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/v1/estimate")).to_be_visible()


def test_stream_view_shows_its_stream_and_stops_on_ctrl_c(page):
    with subprocess.Popen([*HANDVOX, "stream", "demo", "--view"], stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(re.search(r"http://127\.0\.0\.1\S+", process.stderr.readline())[0])
            assert shows_a_hand(page)
            expect(page.locator("#controls")).to_be_hidden()
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]


def test_the_viewer_asks_for_a_key_and_the_example_page_needs_its_origin_allowed(page, server, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parents[2] / "examples")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        with Server(tmp_path, "--allow-origin", origin) as allowing:
            for target, words in ((server, "Cannot connect"), (allowing, "frame 2: right hand 0")):
                page.goto(f"{origin}/track.html")
                page.fill("#server", target.ws)
                page.set_input_files("#files", sorted(CLIP.glob("*.png"))[:3])
                expect(page.locator("#log")).to_contain_text(words)
        site.shutdown()
    with Server(tmp_path, "--api-key", "open sesame") as guarded:
        page.goto(guarded.url)
        page.fill("#key", "open sesame")
        page.locator("#key").blur()
        assert shows_a_hand(page)


def test_a_dropped_picture_shows_its_cloud(page, server, tmp_path):
    (tmp_path / "hand.jpg").write_bytes(encoded(staged_photo(), "JPEG"))
    page.goto(server.url)
    expect(page.locator("#rate")).to_have_text(re.compile(r"\d+ fps"))
    page.set_input_files("#files", tmp_path / "hand.jpg")
    expect(page.locator("#rate")).to_have_text("")
    expect(page.locator("#caption")).to_have_text("hand.jpg")
    expect(page.locator("#hands")).to_have_text("right hand")
    cloud = pixels(page, "#mesh")
    assert all((abs(cloud - colour).max(-1) < 12).sum() > 50 for colour in PART_COLOURS)
