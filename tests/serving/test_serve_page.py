"""The server's page, in a real browser. It is skipped without Chromium and its driver."""

import asyncio
import socket
import threading

import pytest
from aiohttp import web
from selenium.common import TimeoutException
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from laddernmt_fairseq import Translator
from laddernmt_fairseq.serving.access import Access
from laddernmt_fairseq.serving.api import Api
from laddernmt_fairseq.serving.limits import Limits
from laddernmt_fairseq.serving.service import Service
from tests.support.browser import LAPTOP, PHONE, needs_browser, open_browser, set_width
from tests.support.files import lines_of
from tests.support.servers import MODEL, renamed

EN, DE = (lines_of(MODEL.parent / f"text.{lang}") for lang in ("en", "de"))
MARKUP = '</textarea></output><img src=x onerror="document.title=1"><b>one</b> &amp;'
UNREACHABLE, NEEDS_KEY = "The server cannot be reached. Trying again…", "This server needs an API key. Enter it above."
# The page's short timers run twenty times as fast, and its long ones only when a test lets their time pass.
CLOCK = """{
  const [set, clear, long] = [setTimeout, clearTimeout, new Map()];
  setTimeout = (action, delay) => {
    const id = set(action, delay < 5000 ? delay / 20 : 1e9);
    if (delay >= 5000) long.set(id, [action, delay]);
    return id;
  };
  clearTimeout = (id) => [clear(id), long.delete(id)];
  window.pass = (time) => [...long.values()].forEach(([action, delay]) => delay <= time && action());
}"""

pytestmark = needs_browser


class Site:
    """The server in a thread. It can restart on its port, and let some paths fail or hang."""

    def __init__(self, service, loop, port):
        self.service, self.loop, self.port, self.url = service, loop, port, f"http://127.0.0.1:{port}/"
        self.failing, self.hanging, self.hung, self.urls = set(), set(), 0, set()

    @web.middleware
    async def disturb(self, request, handler):
        self.urls.add(request.path_qs)
        if request.path in self.hanging:
            self.hung += 1
            while request.path in self.hanging:
                await asyncio.sleep(0.02)
        return web.Response(status=502) if request.path in self.failing else await handler(request)

    def start(self, *keys):
        app = Api(self.service, Limits(characters=2000), Access(keys)).application()
        app.middlewares.insert(0, self.disturb)
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self.run(self.runner.setup())
        self.run(web.TCPSite(self.runner, "127.0.0.1", self.port).start())

    def stop(self):
        self.run(self.runner.cleanup())

    def run(self, work):
        asyncio.run_coroutine_threadsafe(work, self.loop).result()


class Page:
    def __init__(self, browser, width):
        self.browser, self.width = browser, width
        set_width(browser, width)

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def wait(self, condition):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: condition())

    def shows(self, **expected):
        """Wait until these elements have these values, or this text."""

        def found():
            read = "(id) => { const e = document.getElementById(id); return [id, e.value ?? e.textContent] }"
            return dict(self.browser.execute_script(f"return arguments[0].map({read})", list(expected)))

        try:
            self.wait(lambda: found() == expected)
        except TimeoutException:
            assert found() == expected

    def settles(self, **expected):
        self.wait(lambda: self["translation"].get_attribute("aria-busy") == "false")
        self.shows(**expected)

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def paste(self, text):
        self.browser.execute_script("arguments[0].focus(); arguments[0].select()", self["text"])
        self.browser.execute_cdp_cmd("Input.insertText", {"text": text})

    def pick(self, **codes):
        for name, code in codes.items():
            Select(self[name]).select_by_value(code)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": CLOCK})
        yield browser


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return Service([MODEL, renamed(tmp_path_factory.mktemp("models"), "fi", "de")], threads=1, queue=16)


@pytest.fixture
def site(service):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    with socket.socket() as reserved:  # It keeps the port ours while the server is down.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        site = Site(service, loop, reserved.getsockname()[1])
        site.start()
        yield site
        site.stop()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    # Neither text nor key is ever in a URL.
    assert site.urls <= {"/", "/page.css", "/page.js", "/frontend/settings", "/languages", "/translate"}


@pytest.fixture
def page(browser, site, request):
    page = Page(browser, getattr(request, "param", LAPTOP))
    browser.get(site.url)
    page.settles(source="en", target="de", text="")
    yield page
    assert browser.current_url == site.url
    browser.execute_script("sessionStorage.clear()")  # A later test may get the same port.
    browser.get("about:blank")


at_both_widths = pytest.mark.parametrize("page", [LAPTOP, PHONE], indirect=True)


def test_the_page_works_by_keyboard_and_keeps_text_as_text(page, site, browser):
    page["text"].send_keys(EN[0], Keys.ENTER, EN[1])
    page.settles(translation=f"{DE[0]}\n{DE[1]}")
    for name in "target", "swap":
        page.press(Keys.SHIFT, Keys.TAB)
        assert browser.switch_to.active_element == page[name]
    page.press(Keys.ENTER)
    page.shows(source="de", target="en", text=f"{DE[0]}\n{DE[1]}", translation=f"{EN[0]}\n{EN[1]}")
    assert browser.switch_to.active_element == page["swap"]

    page.paste(MARKUP)
    (translated,) = Translator.load(MODEL).translate([MARKUP], "de")
    page.settles(translation=translated)
    page["swap"].click()
    browser.refresh()
    page.settles(text=translated)
    assert "<img" in translated and browser.title == "LadderNMT" and not browser.find_elements("css selector", "img, b")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(name.startswith(site.url) for name in loaded)

    page.paste("a" * 2001)
    page.shows(error="The text is too long: this server takes 2,000 characters.", translation="")


@at_both_widths
def test_swap_loses_no_text(page, site, browser):
    typed = f"{EN[0]}, please"
    page.paste(typed)
    page.wait(page["copy"].is_enabled)
    translated = page["translation"].get_property("value")
    for undo in page["swap"].click, lambda: page.press(Keys.CONTROL, "z"):
        page.wait(page["copy"].is_enabled)
        page["swap"].click()
        page.shows(source="de", text=translated)
        undo()
        page.shows(text=typed)

    page.wait(page["copy"].is_enabled)
    site.hanging.add("/translate")
    page.paste(EN[1])
    page.wait(lambda: site.hung)
    page["swap"].click()
    site.hanging.clear()
    page.shows(source="en", target="de", text=EN[1], translation=DE[1])

    # Before the new text's request has even started.
    script = "const [text, swap, value] = arguments; text.select(); document.execCommand('insertText', false, value);"
    browser.execute_script(f"arguments[0].focus(); {script} swap.click()", page["text"], page["swap"], DE[2])
    page.shows(source="de", target="en", text=DE[2], translation=EN[2])


def test_a_second_swap_brings_back_a_text_too_long_for_the_undo_history(page, browser):
    typed = "six\n" * 150 + "end"
    script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
    browser.execute_script(script, page["text"], typed)
    page.wait(page["copy"].is_enabled)
    page["swap"].click()
    assert page["text"].get_property("value") != typed
    browser.refresh()
    page.settles(source="de")
    page["swap"].click()
    page.shows(source="en", text=typed)


def test_the_page_recovers_when_the_server_is_back(page, site, browser):
    site.stop()
    page.paste(EN[0])
    page.shows(error=UNREACHABLE)
    site.start()
    page.shows(error="", translation=DE[0])

    for path in "/languages", "/frontend/settings", "/translate":
        site.failing.add(path)
        browser.refresh()
        page.shows(error="The server answered with status 502. Trying again…")
        site.failing.clear()
        page.shows(error="", source="en", target="de", translation=DE[0])


@pytest.mark.parametrize("noticed", ["while it is down", "at the next key", "at loading"])
def test_the_page_asks_for_a_key_when_the_server_wants_one(page, site, browser, noticed):
    assert not page["key"].is_displayed()
    site.stop()
    if noticed == "while it is down":
        page.paste(EN[0])
        page.shows(error=UNREACHABLE)
    site.start("secret")
    if noticed == "at loading":
        browser.refresh()
    if noticed != "while it is down":
        page.paste(EN[0])
    page.shows(error=NEEDS_KEY)
    assert browser.switch_to.active_element == page["text"]
    page["key"].send_keys("sec")
    page.shows(error="Invalid API key")
    page["key"].send_keys("ret")
    page.shows(error="", translation=DE[0])
    assert "secret" not in browser.execute_script("return JSON.stringify([sessionStorage, localStorage])")


def test_a_server_that_hangs_gets_a_busy_sign_and_then_a_message(page, site, browser):
    page.paste(EN[0])
    page.settles(translation=DE[0])
    page.wait(lambda: not page["busy"].is_displayed())
    site.hanging.add("/translate")
    page.paste(EN[1])
    page.wait(lambda: site.hung == 1 and page["busy"].is_displayed())
    assert not page["copy"].is_enabled()
    browser.execute_script("pass(10000)")
    page.shows(error="The server is slow to answer. Still waiting…", translation="")
    browser.execute_script("pass(60000)")
    page.wait(lambda: site.hung == 2)
    site.hanging.clear()
    page.settles(error="", translation=DE[1])


def test_detect_moves_the_target_away_from_the_texts_language_and_claims_only_what_it_knows(page):
    page.pick(source="auto")
    page.paste(DE[0])
    page.settles(target="en", translation=EN[0], status="Detected: German")
    page.paste("Lapset leikkivät tänään puutarhassa.")
    page.settles(target="de", status="Detected: Finnish")
    for text in "12345", "🙂", "OK":
        page.paste(text)
        page.settles(status="", error="")
    page.paste("Mañana vamos a la playa con mis hermanos.")
    page.settles(status="", translation="")
    assert "Spanish" in page["error"].text
    page.paste(DE[1])
    page.settles(translation=EN[1])
    page["swap"].click()
    page.shows(source="en", target="de", text=EN[1], translation=DE[1])


def test_the_text_and_its_languages_outlast_a_reload_and_going_back(page, browser):
    page.pick(source="de", target="fi")
    page.paste(DE[0])
    for leave_and_return in [browser.refresh], [lambda: browser.get("about:blank"), browser.back]:
        for step in leave_and_return:
            step()
        page.settles(source="de", target="fi", text=DE[0], translation=EN[0])


@at_both_widths
def test_a_long_translation_is_shown_whole_and_can_be_copied(page, browser):
    page.paste("\n\n".join([*EN, *EN, "x" * 200]))
    page.wait(page["copy"].is_enabled)
    box = page["translation"]
    translated = box.get_property("value")
    assert translated.startswith("\n\n".join(DE)) and box.rect["height"] > 700
    assert box.get_property("scrollHeight") <= box.get_property("clientHeight")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= page.width
    assert (page["text"].rect["x"] == pytest.approx(box.rect["x"], abs=20)) == (page.width == PHONE)
    page["copy"].click()
    page.shows(status="Copied")
    page["text"].send_keys(Keys.CONTROL, "a", "v")
    page.shows(text=translated)
