"""A real browser for the tests of pages. It reaches nothing but files and the loopback address."""

import os
import shutil

import pytest
from selenium.webdriver import Chrome, ChromeOptions, ChromeService

BROWSER, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync", "--no-proxy-server"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LAPTOP, PHONE = 1280, 390

needs_browser = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver on the PATH")


def open_browser(profile):
    options = ChromeOptions()
    options.binary_location = BROWSER
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses to run as root.
    for flag in [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if as_root else [])]:
        options.add_argument(flag)
    return Chrome(options, ChromeService(DRIVER))


def set_width(browser, width):
    metrics = dict(width=width, height=740, deviceScaleFactor=1, mobile=width < 600)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
