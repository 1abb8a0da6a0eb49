"""Curates a report in headless Chromium, by keyboard alone, and prints what the page showed on the way.

Usage: curate_report.py REPORT CSV STEPS. The saved file goes to CSV. STEPS is a JSON list of pairs:
["press", "KEY KEY ..."], ["type", TEXT], ["reload", ""], ["open", FILE] to put another report
in the place of this one, or ["read", SELECTOR] for the texts of what it selects.
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

address, target, steps = Path(sys.argv[1]).resolve().as_uri(), sys.argv[2], json.loads(sys.argv[3])
chromium = shutil.which("chromium") or sys.exit("this test needs Debian's package `chromium`")
seen = {"errors": [], "requests": [], "read": []}
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium, args=QUIET, timeout=0).new_page(offline=True)
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.on("console", lambda message: message.type == "error" and seen["errors"].append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or seen["requests"].append(request.url))
    page.goto(address)
    with page.expect_download() as download:
        for action, argument in steps:
            if action == "press":
                for key in argument.split():
                    page.keyboard.press(key)
            elif action == "type":
                page.keyboard.type(argument)
            elif action == "reload":
                page.reload()
            elif action == "open":
                shutil.copy(argument, sys.argv[1])
                page.reload()
            else:
                seen["read"].append(page.locator(argument).all_inner_texts())
            # The page takes keys in turn, and opening a chain takes it a moment.
            page.evaluate("() => lastAction")
    download.value.save_as(target)
print(json.dumps(seen))
