"""The server's page, in a real browser. It is skipped without Chromium and its driver."""

from browser import needs_browser, open_browser, set_width
from helpers import lines_of
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from servers import MODEL, serving

from laddernmt_fairseq import Translator

EN, DE = (lines_of(MODEL.parent / f"text.{lang}") for lang in ("en", "de"))
MARKUP = '</textarea><img src=x onerror="document.title=1"><b>one</b> &amp;'

pytestmark = needs_browser


def test_the_page_works_by_keyboard_and_keeps_text_as_text(tmp_path):
    def element(name):
        return browser.find_element("id", name)

    def wait_for(name, expected, field="value"):
        WebDriverWait(browser, 60, 0.05).until(lambda _: element(name).get_property(field) == expected, expected)

    def press(*keys):
        browser.switch_to.active_element.send_keys(*keys)

    def retype(text):
        element("text").send_keys(Keys.CONTROL, "a", Keys.NULL, text)

    with serving(MODEL, "--max-characters=100", LADDERNMT_API_KEYS="key") as server, open_browser(tmp_path) as browser:
        set_width(browser, 1200)
        browser.get(server.url)
        wait_for("target", "de")
        press(EN[0])
        wait_for("error", server.post("/translate")[1]["error"], "textContent")
        for name in "target", "swap", "source", "key":
            press(Keys.SHIFT, Keys.TAB)
            assert browser.switch_to.active_element == element(name)
        press("key")
        wait_for("translation", DE[0])
        assert not element("error").text

        element("text").send_keys(Keys.ENTER, EN[1])
        wait_for("translation", f"{DE[0]}\n{DE[1]}")
        element("swap").send_keys(Keys.ENTER)
        wait_for("translation", f"{EN[0]}\n{EN[1]}")
        assert [element(name).get_property("value") for name in ("source", "target")] == ["de", "en"]

        retype(MARKUP)
        wait_for("translation", Translator.load(MODEL).translate([MARKUP], "de")[0])
        # English into English comes back as it was sent.
        Select(element("source")).select_by_value("auto")
        retype(f"{MARKUP} is the one with the dog")
        wait_for("translation", f"{MARKUP} is the one with the dog")
        assert element("status").text == "Detected: English"
        assert browser.title == "LadderNMT" and not browser.find_elements("css selector", "img, b")

        retype("a" * 101)
        wait_for("error", "Invalid request: 101 characters exceed the limit of 100", "textContent")
        assert element("text").rect["y"] == element("translation").rect["y"]
        set_width(browser, 320)
        assert element("text").rect["y"] < element("translation").rect["y"]
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert loaded and all(name.startswith(f"{server.url}/") for name in loaded)

        server.process.kill()
        server.process.wait()
        retype(EN[0])
        wait_for("error", "The server cannot be reached.", "textContent")
