import os
import shutil
import subprocess

from tests.support import need, run

NAME = "<img src=x onerror=document.title='ran'>$\\bad$"


def in_browser(page, tmp_path):
    """The document as a real browser built it."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "Chromium")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'browser'}"]
    command = [browser, *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_reports_are_whole_and_names_stay_text(trained, office, tmp_path):
    survey, site, page = tmp_path / "survey.csv", tmp_path / "site", tmp_path / "train.html"
    text = (trained / "office_survey.csv").read_text()
    survey.write_text(text.replace(office.aps[0].name, NAME))
    run("train", survey, "--steps", 20, "-o", site, "--report", page)
    run("evaluate", site, trained / "office_walk.csv", "--report", tmp_path / "test.html")

    document = in_browser(page, tmp_path)
    assert "<td>&lt;img src=x onerror" in document and "<title>wifiloc report" in document
    assert document.count("<img") == document.count('<img src="data:image/png') == 5
    for html in document, (tmp_path / "test.html").read_text():
        assert all(
            part in html for part in ("Floor confusion", "Where to survey more", "Range bias")
        )
        assert "://" not in html
