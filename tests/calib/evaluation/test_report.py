import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from sar_calib.evaluation import evaluate
from sar_calib.report import render_report


def test_the_page_holds_everything_and_loads_nothing(calib, sets, read_page):
    calib("evaluate", *sets, "--report", "report.html")
    page = read_page(Path("report.html").read_text("utf-8"))
    for text in ("ROC curves", "Confusion matrix", "ECE 0.233", "1.250", "0.8438", "83.3%"):
        assert text in page.text
    charts = [ElementTree.fromstring(svg).tag for svg in page.images("svg+xml")]
    assert charts == ["{http://www.w3.org/2000/svg}svg"] * 3
    addresses = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert all(address.startswith(("data:", "#")) for address in addresses)


@pytest.mark.parametrize("losses", [(2.0,), (2.0, 1.0, 0.125)])
def test_the_training_history_is_drawn_if_the_model_has_one(sets, make_model, losses, read_page):
    def page(model):
        return read_page(render_report(evaluate(model, model.with_name("known")), "title"))

    plain, trained = page(sets[0]), page(make_model("other.onnx", losses=losses))
    assert "Training history" not in plain.text
    assert f"It ends at {losses[-1]:g}." in trained.text
    assert len(trained.images("svg+xml")) == len(plain.images("svg+xml")) + 1


def test_the_worst_mistakes_come_first_with_their_own_pixels(calib, sets, read_page):
    calib("evaluate", *sets, "--report", "report.html")
    page = read_page(Path("report.html").read_text("utf-8"))
    names = [a["title"] for tag, a in page.tags if tag == "figure"]
    folders = "known", "near", "near", "known"
    chips = [np.array(Image.open(Path(*parts))) for parts in zip(folders, names, strict=True)]
    assert [chip[0, 3] for chip in chips] == [140, 200, 100, 99]
    for chip, png in zip(chips, page.images("png"), strict=True):
        assert (
            np.corrcoef(np.sqrt(chip).ravel(), np.ravel(Image.open(io.BytesIO(png))))[0, 1] > 0.99
        )


@pytest.mark.filterwarnings("error")
def test_names_stay_text(calib, make_model, put, tmp_path, read_page):
    names = '<img src=x onerror="alert(1)">', r"$\frac{坦克}$ {{7*7}}"
    put(f"known/{names[0]}", [150, 20], best=1)
    put(f"known/{names[1]}", [150], best=1)
    unknown = put("<script>_$x^$\x1b[2J\udcff", [200])
    next(unknown.iterdir()).rename(unknown / '"><script>.png')
    (unknown / "<iframe>.png").write_bytes(b"\x89PNG")
    model = make_model("<script>.onnx", names, block="<u>", norm_ratios={"<u>": 1.0})
    done = calib(
        "evaluate", model, "--known", "known", "--unknown", unknown, "--report", "r", code=1
    )
    page = read_page((tmp_path / "r").read_text("utf-8"))
    assert not {"script", "iframe", "u"} & {tag for tag, _ in page.tags}
    assert not any("onerror" in attributes for _, attributes in page.tags)
    for name in (*names, r"<script>_$x^$\x1b[2J\udcff"):
        assert name in page.text
        assert name in done.stdout


def test_paths_are_relative_to_the_folders_given(make_model, put, tmp_path):
    known = put("secret/known/a", [20]).parent
    (known / "a/cut.png").write_bytes(b"\x89PNG")
    np.save(known.parent / "stack.npy", [Image.open(next(put("secret/one", [200]).iterdir()))] * 5)
    unknown = [known.parent / "one", known.parent / "stack.npy"]
    html = render_report(evaluate(make_model(), known, unknown), "model")
    assert "secret" not in html
    assert tmp_path.name not in html
    for path in ('"a/0000.png"', ">a/cut.png<", '"0001.png"', '"stack.npy[4]"'):
        assert path in html


def test_one_known_chip_that_has_since_gone_still_gives_a_page(make_model, put, read_page):
    folder = put("known/a", [100], best=1)
    result = evaluate(make_model(), folder.parent)
    next(folder.iterdir()).unlink()
    page = read_page(render_report(result, "model"))
    assert (len(page.images("svg+xml")), page.images("png")) == (2, [])
    assert "a → b" in page.text


@pytest.mark.parametrize(
    ("report", "cause"),
    [("no/r.html", "cannot write"), (".", "cannot write"), ("model.onnx", "replace the input")],
)
def test_the_output_is_checked_before_any_chip(calib, make_model, report, cause):
    done = calib("evaluate", make_model(), "--known", "nowhere", "--report", report, code=2)
    assert cause in done.stderr


def test_many_classes_show_the_weakest_and_their_confusions(make_model, put, tmp_path, read_page):
    classes = tuple(f"c{number}" for number in range(250))
    for number, name in enumerate(classes):
        put(f"known/{name}", [150], best=number)
    put("known/c200", [150] * 3, best=7)
    put("known/c100", [150], best=9)
    html = render_report(evaluate(make_model(classes=classes), tmp_path / "known"), "model")
    assert len(html) < 400_000
    text = " ".join(read_page(html).text.split())
    assert text.count("the 20 weakest classes") == text.count("All 250 classes") == 2
    assert text.index("c200") < text.index("c100") < text.index("c0")
    assert "c200 c7 3 75% c100 c9 1 50%" in text.partition("Commonest confusions: 2 of 2")[2]
