import base64
import json
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from benchmarks.report import CHROMIUM, chromium, simulate_attempts, simulate_results
from evaluation.report.charts import draw_charts
from evaluation.report.maths import split, to_mathml
from evaluation.report.page import write_report

NO_CHROMIUM = "Chromium is not on PATH or in $CHROMIUM"
MARKUP = '</script><script>window.ran=1</script><img src="missing.png" onerror="window.ran=1">'
FORMULAS = r"$\text{<script>window.ran=1</script>}$ $\href{javascript:window.ran=1}{x}$ $\style{color:red}{y}$"
SUBJECT = "$a_$ <b>\x07代"
# The original's runs and the strategy's. A failed call takes its partner out of the comparison.
GRADES = {
    "problem-0": ([False, False], [True, False]),
    "problem-1": ([True, True], [False, True]),
    "problem-2": ([True, False], [None, False]),
    "problem-3": ([True, False], [None, True]),
}


def experiment():
    attempts = simulate_attempts(7, ["original", "top_n:1", "top_n:2", "best_per_instance:1"], runs=2)
    for one in attempts:
        one["correct"] = GRADES.get(one["id"], [[True, True]] * 2)[one["strategy"] != "original"][one["run"]]
        if one["id"] == "problem-0":
            one["problem"] = r"Pens cost $3 and $5. Find $\frac{1}{2}$ of it, not $\frac{1}{$."
        if one["id"] == "problem-6":
            one |= dict.fromkeys(["id", "problem", "answer", "failure"], MARKUP) | {"subject": SUBJECT}
            one |= {"choices": [MARKUP], "gold": [MARKUP], "replies": [MARKUP, f"{FORMULAS} \ud800"]}
            one["paraphrases"] = [dict.fromkeys(["type", "text", "fault"], MARKUP)]
    results = simulate_results(attempts) | {"finding": MARKUP, "notes": [MARKUP], "settings": {"key": MARKUP}}
    other = simulate_attempts(2, ["original"], runs=1)
    other = [one | {"solver": "other", "subject": None, "level": None} for one in other]
    results["rows"] += simulate_results(other)["rows"]
    return results, attempts + other


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, *experiment())
    return path


@pytest.fixture
def browser():
    """One for each test: while Playwright is open, its event loop keeps any other from running."""
    if not CHROMIUM:
        pytest.skip(NO_CHROMIUM)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, report):
    """Whatever a test does, the page must ask for nothing and report no error."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(report.as_uri())
    page.locator("article").first.wait_for()
    yield page
    page.close()
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert not errors


def test_problems_are_filtered_searched_and_paged(page):
    ids = page.locator("article h3")
    page.click("#next")
    expect(page.locator("#count")).to_have_text("6–7 of 7")
    expect(page.locator("#next")).to_be_disabled()
    page.select_option("#filter", "broken")
    expect(ids).to_have_text(["problem-1"])
    page.select_option("#filter", "fixed")
    expect(ids).to_have_text(["problem-0", "problem-3"])
    page.fill("#search", "PENS")
    expect(ids).to_have_text(["problem-0"])
    page.select_option("#strategy", "top_n:2")
    page.locator(".run summary", has_text="top_n:2").first.click()
    expect(page.locator(".attempt h4")).to_have_text(["original", "top_n:2"])
    expect(page.locator(".paraphrase")).to_have_count(2)
    page.select_option("#section", "other on maths")
    expect(page.locator("#count")).to_have_text("No problem matches")


def test_mathematics_is_rendered_and_prices_are_not(page):
    problem = page.locator("article .text").first
    expect(problem).to_contain_text("Pens cost $3 and $5.")
    expect(problem).to_contain_text(r"not $\frac{1}{$.")
    above, below = (part.bounding_box() for part in problem.locator("math mfrac mn").all())
    assert above["y"] + above["height"] <= below["y"]


def test_markup_stays_text(page):
    page.fill("#search", "onerror")
    expect(page.locator("article h3")).to_have_text([MARKUP])
    page.locator(".run summary").first.click()
    expect(page.locator(".reply .text").first).to_have_text(MARKUP)
    expect(page.locator(".reply mtext").first).to_have_text("<script>window.ran=1</script>")
    expect(page.locator("article")).to_contain_text(SUBJECT)
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert page.locator("main script, header script, [onerror], article :is(img, b, [href], [style])").count() == 0
    assert page.evaluate("window.ran") is None


def test_table_and_charts_fit_a_narrow_window(page):
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".results tr", has_text="best_per_instance")).to_contain_text("hindsight bound")
    expect(page.locator(".results tr", has_text="original").first).not_to_contain_text("unclear")
    drawn = page.locator("#results-1 img").evaluate_all("images => images.map(one => one.naturalWidth > 0)")
    assert drawn == [True] * 5
    assert page.locator("#results-2 img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_same_input_gives_the_same_bytes(report, tmp_path):
    write_report(tmp_path / "again.html", *experiment())
    assert (tmp_path / "again.html").read_bytes() == report.read_bytes()


@pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)
def test_a_real_run_opens_and_its_filters_agree_with_its_table(project):
    project.add("test", 12)
    project.run("evaluation.run", "strategies=[top_n:2]")
    row = json.loads((project.out / "results.json").read_text())["rows"][1]
    with chromium() as browser, browser.new_page(offline=True) as page:
        page.goto((project.out / "report.html").as_uri())
        for change in ("fixed", "broken"):
            page.select_option("#filter", change)
            count = f" of {row[change]}$" if row[change] else "No problem matches"
            expect(page.locator("#count")).to_have_text(re.compile(count))


def test_heat_map_shows_the_types_and_keeps_subjects_as_text():
    attempts = simulate_attempts(2, ["original", "paraphrases_only:TW", "selector"], runs=1)
    attempts = [one | {"subject": one["subject"].replace("Algebra", SUBJECT), "level": None} for one in attempts]
    chart = draw_charts(simulate_results(attempts)["rows"])[-1]
    labels = set(ElementTree.fromstring(base64.b64decode(chart.source.split(",")[1])).itertext())
    assert chart.title == "Type by subject"
    assert {"original", "paraphrases_only:TW", "$a_$ <b> 代"} <= labels
    assert "selector" not in labels


@pytest.mark.parametrize(
    ("text", "latex", "block"),
    [
        ("so $x^2$.", "x^2", False),
        ("so $ x + 1 $ is odd", "x + 1", False),
        ("$$x^2$$", "x^2", True),
        (r"\(x^2\)", "x^2", False),
        ("\\[\nx^2\n\\]", "x^2", True),
        (r"It is \boxed{\frac{1}{2}}.", r"\boxed{\frac{1}{2}}", False),
        (r"It costs $5, or $\$4$ today", r"\$4", False),
        (r"So \begin{align}x&=1\end{align}", r"\begin{align*}x&=1\end{align*}", True),
        ("$50%$", r"50\%", False),
    ],
)
def test_formulas_are_found(text, latex, block):
    assert [piece for piece in split(text) if not isinstance(piece, str)] == [to_mathml(latex, block)]


@pytest.mark.parametrize(
    "text",
    [
        "$3 and $5",
        "$3-$5",
        "3$ and 5$",
        "$ 3 + $ 5 = $ 8",
        "$x^$",
        r"$\frac{1}$",
        r"$\nosuchcommand$",
        r"$\def\a{\a\a}\a$",
        "$" + r"\sideset{}{}{" * 40 + "x" + "}" * 40 + "$",
        "$" + "{" * 900 + "x" + "}" * 900 + "$",
        "$" + "x+" * 5000 + "x$",
        r"\(" * 20000 + r"\[" * 20000 + r"\boxed{" * 20000,
    ],
    ids=lambda text: text[:20],
)
def test_prices_and_bad_latex_stay_text(text):
    assert list(split(text)) == [text]
