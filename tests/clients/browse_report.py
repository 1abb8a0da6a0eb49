"""Opens a report in headless Chromium, searches for a chain, opens it, and prints what was on the page."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

address, words = Path(sys.argv[1]).resolve().as_uri(), sys.argv[2]
chromium = shutil.which("chromium") or sys.exit("this test needs Debian's package `chromium`")
seen = {"errors": [], "requests": []}
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=chromium, args=QUIET, timeout=0).new_page(offline=True)
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.on("console", lambda message: message.type == "error" and seen["errors"].append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or seen["requests"].append(request.url))
    page.goto(address)
    for part in ["header", "#funnel", "#leaderboard", "#strata", "#dataset", "#count"]:
        seen[part.lstrip("#")] = page.inner_text(part)
    seen["points"] = page.locator("#chart circle").count()
    seen["listed"] = page.locator("#list tbody tr").count()

    page.fill("#search", words)
    seen["found"] = page.locator("#list a").all_inner_texts()
    page.locator("#list a").first.click()
    page.wait_for_selector("dialog[open] h2")
    page.evaluate("() => document.querySelectorAll('details').forEach(part => part.open = true)")
    seen["chain"] = page.inner_text("dialog")
    seen["links"] = [link.get_attribute("href") for link in page.locator("dialog a").all()]
    seen["images"] = page.locator("img").count()
    seen["title"] = page.title()
print(json.dumps(seen))
