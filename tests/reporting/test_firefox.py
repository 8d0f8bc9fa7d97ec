"""A short visit in Firefox. Playwright drives only its own build, so the page reports on itself."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

from tests.requirements import cannot_run

_VISIT = """<script>
const faults = [];
addEventListener("error", ({ message }) => faults.push(message));
addEventListener("unhandledrejection", ({ reason }) => faults.push(`${reason}`));
const pause = () => new Promise((resume) => setTimeout(resume, 50));
(async () => {
  const seen = { faults };
  try {
    while (!document.body?.dataset.ready && !faults.length) await pause();
    dispatchEvent(new Event("beforeprint"));
    const text = (section, key) => byId(section).querySelector(`[data-show=${key}]`).textContent;
    const start = byId("start-row");
    start.selectedIndex = 1;
    start.dispatchEvent(new Event("change"));
    document.querySelector('[data-steps="2000"]').click();
    await pause();
    seen.prediction = text("try", "prediction");
    seen.standing = text("batch", "standing");
    seen.empty = document.querySelectorAll(".plot:not(:has(.main-svg))").length;
    faults.push(...(CUT_LABELS)());
  } catch (error) {
    faults.push(`${error}`);
  }
  dump(`\\nSeen: ${JSON.stringify(seen)}\\n`);
})();
</script>"""


def test_the_page_works_in_firefox(insurance, tmp_path):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        cannot_run("no Firefox on PATH")
    report = insurance.report()
    script = _VISIT.replace("CUT_LABELS", Path(__file__).with_name("cut_labels.js").read_text())
    page = tmp_path / "page.html"
    page.write_text(report.html.replace("<body>", f"<body>{script}", 1), "utf-8")
    settings = {"browser.dom.window.dump.enabled": True, "network.dns.disabled": True}
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{key}", {json.dumps(value)});' for key, value in settings.items())
    )
    command = [firefox, "--headless", "--offline", "--profile", tmp_path, page]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as browser:
        (deadline := threading.Timer(90, browser.kill)).start()
        said = next((line for line in browser.stdout if line.startswith("Seen: ")), "Seen: null")
        deadline.cancel()
        browser.terminate()

    rows = report.data.drawn
    assert json.loads(said.removeprefix("Seen: ")) == {
        "faults": [],
        "prediction": f"{rows.predicted[rows.listed[0]]:,.0f}",
        "standing": "At the best line.",
        "empty": 0,
    }
