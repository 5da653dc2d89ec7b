import csv
import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from fake_runs import CRASHED, DIVERGED, FAILED_EARLY, PENDING, write_sweep

from rlnlp.analysis.report import figures, formats
from rlnlp.analysis.report.writing import write_report
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.settings import flatten
from rlnlp.runs.text import printable

pytestmark = pytest.mark.usefixtures("with_figures")

MARKUP = "<b>$\\x$|\x1b[2J"
IMAGE = '<img src="missing.png">'


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    sweep = tmp_path_factory.mktemp("sweep")
    failed = DIVERGED | {"error": "=1+1 " + IMAGE}
    write_sweep(sweep, {"baseline=none": [80.0, 82.0], f"baseline={MARKUP}": [70.0, failed]}, diagnostics=True)
    RunFolder(sweep / "0").write_samples([{"input": IMAGE + "\ud800", "reference": ["a", "b"], "greedy_reward": 0.5}])
    return write_report([sweep], sweep)


def test_terminal_and_spreadsheet_get_only_text(written):
    assert "\x1b" not in written.table and r"\x1b[2J" in written.table
    with written.html.with_name("results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[3]["error"].startswith("'=1+1")
    assert float(rows[3]["difference"]) == -10


def test_figures_keep_labels_as_text_and_markdown_links_to_them(written):
    links = re.findall(r"!\[(\w+)\]\((.+)\)", written.html.with_name("report.md").read_text())
    texts = {
        name: [each.text for each in ElementTree.parse(written.html.parent / path).iterfind(".//{*}text")]
        for name, path in links
    }
    assert {r"baseline=<b>$\x$|\x1b[2J", "step", "seconds"} <= set(texts["learning"])
    assert {"Reward", "Advantage", "Entropy"} <= set(texts["training"])
    assert {"leave_one_out", "Noise", "Bias"} <= set(texts["gradients"])
    assert "difference from the reference" in texts["scores"]


def test_curves_average_finished_seeds_and_show_the_others_alone(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(figures, "to_svg", lambda figure: drawn.append(figure) or "")
    sweep = write_sweep(tmp_path, {"baseline=none": [1.0, 2.0, DIVERGED]})
    for job, scores in enumerate([[10, 20], [30, 60], [5]]):
        rows = [{"step": step, "seconds": step, "val/accuracy": score} for step, score in enumerate(scores)]
        RunFolder(sweep / str(job)).write_metric_rows(rows)
    write_report([sweep], sweep)
    assert {line.get_linestyle(): list(line.get_ydata()) for line in drawn[1].axes[0].lines} == {
        "-": [20, 40],
        ":": [5],
    }


@pytest.mark.parametrize("outcomes", [[PENDING], [FAILED_EARLY], [CRASHED, PENDING], [50.0]])
def test_a_sweep_with_little_in_it_still_gets_a_report(tmp_path, outcomes):
    report = write_report([write_sweep(tmp_path, {"baseline=none": outcomes})], tmp_path)
    assert f"{outcomes.count(50.0)} of {len(outcomes)} jobs finished" in report.html.read_text()


def test_many_settings_are_all_tabled_and_the_best_are_drawn(tmp_path):
    report = write_report([write_sweep(tmp_path, {f"model=m{n}": [50.0 + n] for n in range(10)})], tmp_path)
    assert set(re.findall(r"model=m(\d)", report.table)) == set("0123456789")
    assert set(re.findall(r"model=m(\d)", (tmp_path / "report-figures/1-learning.svg").read_text())) == set("03456789")


@pytest.mark.parametrize(
    ("escape", "text", "expected"),
    [
        (formats.markdown, "a|b <i> *c* _d_ e_f [g](h) `i`", r"a\|b \<i\> \*c\* \_d\_ e_f \[g](h) \`i\`"),
        (formats.markdown, "[-1.50, +2.00]", "[-1.50, +2.00]"),
        (formats.markdown, "1. a\n# b", r"1\. a\\n\# b"),
        (formats.latex, r"\input{a_b} 5% & $#", r"\textbackslash{}input\{a\_b\} 5\% \& \$\#"),
        (printable, "é\t\x1b\x9b\u202e日本\u200c", "é\\t\\x1b\\x9b\\u202e日本\u200c"),
    ],
)
def test_escapes(escape, text, expected):
    assert escape(text) == expected


def test_flatten():
    nested = {"a": {"b": {"c": 1}, "d": None}, "e": [{"f": 2}], "g": {}}
    assert flatten(nested) == {"a.b.c": 1, "a.d": None, "e": [{"f": 2}], "g": {}}


PROBE = """<script>
const blocked = [];
addEventListener("securitypolicyviolation", event => blocked.push(event.blockedURI));
addEventListener("load", () => { document.body.textContent = encodeURIComponent(JSON.stringify({
  blocked,
  images: [...document.images].map(image => image.naturalWidth > 0),
  links: [...document.querySelectorAll("[src], [href]")].map(each => (each.src || each.href).split(":")[0]),
  overflow: document.documentElement.scrollWidth > innerWidth,
  rule: getComputedStyle(document.querySelector("table")).borderTopStyle,
  text: document.body.innerText,
})) });
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_renders_alone_in_a_browser(written, tmp_path):
    page = tmp_path / "report.html"
    # Ahead of the page's content policy, which would block the probe like any other script.
    page.write_text(written.html.read_text().replace("<head>", "<head>" + PROBE, 1))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom window-size=900,800" + (" no-sandbox" if os.geteuid() == 0 else "")
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/user", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    seen = json.loads(unquote(re.search(r"<body>(.*)</body>", dom)[1]))
    assert seen["images"] == [True] * 4
    assert set(seen["links"]) == {"data"} and not seen["blocked"]
    assert seen["rule"] == "solid" and not seen["overflow"]
    assert IMAGE in seen["text"] and printable(MARKUP) in seen["text"] and "81.00" in seen["text"]


def test_latex_table(written):
    text = written.html.with_name("report.md").read_text()
    # Mean 81 and standard error 1, with t(0.975, 1) = 12.706.
    assert r"baseline=none & 2/2 & 81.00 & [68.29, 93.71] & reference & - \\" in text
    assert r"& 1/2 & 70.00* & - & $-$10.00* & - \\" in text
    assert re.search(r"\\caption\{.*95\\%.*Over finished seeds only.*\}", text)
