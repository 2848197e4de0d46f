"""`geoid view` in headless Chromium, which may reach nothing but loopback."""

import io
import re
import shlex
import shutil
import subprocess
import time
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.commands import command

WIDTH, HEIGHT = 960, 760
FULL_SIDE = 512  # the host's default for "Max res"
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Viewer:
    def __init__(self, page):
        self.page, self.canvas = page, page.locator("canvas[data-engine]").first

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def inputs(self, label):
        row = self.page.locator("label:visible", has_text=re.compile(f"^{label}$")).locator(
            "xpath=ancestor::div[.//input][1]"
        )
        return row.locator("input:visible")

    def field(self, label):
        return self.inputs(label).last

    def choose(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def enter(self, label, value):
        self.field(label).fill(str(value))
        self.field(label).press("Enter")

    def upload(self, path):
        self.page.get_by_role("tabpanel").locator("input[type=file]").last.set_input_files(path)

    def tick(self, label):
        row = self.page.locator("label:visible", has_text=re.compile(f"^{label}$")).first
        row.locator("xpath=ancestor::div[.//input][1]").locator("input").click()

    def command(self, button):
        """The words of the command that a button shows."""
        self.press(button)
        words = shlex.split(self.page.get_by_role("dialog").locator("code").inner_text())
        self.page.get_by_role("dialog").get_by_role("button", name="Close").last.click()
        self.page.get_by_role("dialog").wait_for(state="hidden")
        return words

    def says(self, text):
        self.page.get_by_text(text).first.wait_for()

    def picture(self):
        """The canvas, as floats."""
        return (
            np.array(Image.open(io.BytesIO(self.page.screenshot(clip=self.canvas.bounding_box()))).convert("RGB")) / 255
        )

    def sharp(self):
        """The host sends a blurry preview first, and on a slow machine it stays up for seconds."""
        return self.page.get_by_text(re.compile(rf"Resolution: ({FULL_SIDE}x\d+|\d+x{FULL_SIDE})px")).count() > 0

    def until(self, holds, seconds=120):
        """The first full-size picture that has come to rest and meets the condition."""
        deadline, last = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            now = self.picture() if self.sharp() else None
            comparable = now is not None and last is not None and now.shape == last.shape
            if comparable and np.abs(now - last).mean() < 1e-4 and holds(now):
                return now
            last = now
            self.page.wait_for_timeout(700)
        raise AssertionError("The picture never came to look as expected.")

    def point_at(self, u, v):
        box = self.canvas.bounding_box()
        self.page.mouse.move(box["x"] + u * box["width"], box["y"] + v * box["height"], steps=3)

    def click_at(self, u, v):
        self.point_at(u, v)
        self.page.mouse.down()
        self.page.mouse.up()

    @contextmanager
    def second_tab(self):
        page = self.page.context.new_page()
        page.goto(self.page.url)
        yield Viewer(page)
        page.close()

    def drag(self, start, end):
        self.point_at(*start)
        self.page.mouse.down()
        self.point_at(*end)
        self.page.mouse.up()


@contextmanager
def open_browser(size=(WIDTH, HEIGHT)):
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        tabs = browser.new_context(viewport=dict(zip(("width", "height"), size, strict=True)))
        # Drawn in software at full rate, a page would take every core from the renderer under test.
        tabs.add_init_script("window.requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), 200)")
        tabs.add_init_script("window.cancelAnimationFrame = id => clearTimeout(id)")
        tabs.set_default_timeout(120_000)
        tabs.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield tabs.new_page()


@contextmanager
def open_viewer(config, size=(WIDTH, HEIGHT)):
    with subprocess.Popen(
        command("geoid", "view", "--load-config", config), stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(
                found[1] for line in server.stdout if (found := re.search(r"Open (http://127.0.0.1:\d+)", line))
            )
            with open_browser(size) as page:
                page.goto(address)
                yield Viewer(page)
        finally:
            server.kill()
