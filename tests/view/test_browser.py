"""The viewer and the report in Chromium. One module, so that one process starts one browser."""

import base64
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import cv2
import numpy as np
import pytest
import yaml

from feast.cli.view import view
from feast.evaluation.evaluate import evaluate
from feast.evaluation.predictions import ARRAYS, prediction_entry
from feast.report.job import write_report
from feast.training.trainer import train
from feast.view.colours import BACKGROUND, class_colour
from feast.view.render import view_axes
from preprocess.cache.writer import write_shard
from preprocess.stages.ingest import INGEST
from tests.datasets.writers.folder import write_cloud, yard
from tests.tiny import P2, TR, built, plan_of, write_dataset, write_frame

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the browser tests need chromium on PATH")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
]

MAST, TILE, RUN_NAME = "</script><b>mast", "<b>tile", "<b>wide"
CLASSES = {2: "ground", 7: "car", 42: "tree", 50: MAST, 51: "lamp"}
GROUND, CAR, TREE, MAST_COLOUR, LAMP = map(class_colour, range(5))
FOOT, FAR = 0.3048, np.array([1_640_000, 17_700_000, 980])
# Two lone points over the yard, in feet. The lamp is 2 m to the right of the mast, as the viewer opens.
AT_MAST = FAR + np.array([-9.877, 4.321, 11.5])
AT_LAMP = (AT_MAST + view_axes()[0] * 2 / FOOT).round(3)
SCAN, AHEAD = "08/000000", np.array([8.1, 2.3, -1.7, 1], np.float32)


@pytest.fixture(scope="module")
def tab():
    """For this module alone, since Playwright's event loop would break later tests that start their own."""
    with playwright.sync_playwright() as driver:
        browser, faults = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS), []
        page = browser.new_page(viewport={"width": 1000, "height": 700}, offline=True)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        yield page, faults


@pytest.fixture
def page(tab):
    """No test may meet an error, a request for anything but a page, or a user's text as markup."""
    page, faults = tab
    faults.clear()
    yield page
    assert not faults and not page.locator("b").count()


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A plan with only `ingest` built, for clouds in feet. Its run is right but for the mast and the car."""
    root = tmp_path_factory.mktemp("survey")
    for seed, name in enumerate(("train/a", f"val/{TILE}")):
        table = yard(seed, origin=0)
        table[:, :3] = (table[:, :3] / FOOT + FAR).round(3)
        table[table[:, 4] == 0, 4] = 2
        write_cloud(root / "raw" / f"{name}.ply", np.vstack([[*AT_MAST, 9, 50], [*AT_LAMP, 9, 51], table]))
    plan = plan_of(
        {
            "preset": "folder-feast-points",
            "dataset": {"root": str(root / "raw"), "unit": "ft", "classes": CLASSES},
            "cache": {"root": str(root / "cache")},
            "results": {"root": str(root / "results")},
        }
    )
    for task in plan.tasks("ingest"):
        task.run()
    frame = plan.store.frame(f"val/{TILE}")
    cloud = frame.load(INGEST)
    ids = plan.dataset.class_map.to_ids(cloud.in_file_order(np.array([0, 0, 2, 2, 4])[cloud.classes], 0))
    entry = prediction_entry(frame, plan.dataset, ids, np.where(cloud.file_rows == 0, 0.625, 1))
    write_shard(plan.run_folder / "predictions.zarr", ARRAYS, [(frame.id, entry)], {})
    (root / "results" / RUN_NAME).symlink_to(plan.run_folder.name)
    view(plan, frame.id, root / "view.html", None, None)
    return plan


@pytest.fixture
def viewer(page, survey):
    page.goto((survey.dataset.root.parent / "view.html").as_uri())
    page.select_option("#colouring", "truth")
    drawn(page)
    return page


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A finished run with a camera, and its report. One of its held-out scans is a single point."""
    root = tmp_path_factory.mktemp("run")
    write_dataset(root / "raw")
    write_frame(root / "raw", SCAN, AHEAD[None], np.uint32([40]), np.zeros((40, 96, 3), np.uint8))
    plan = built(root, train={"epochs": 2})
    training = train(plan, plan.run_folder, threads=1) | {"kept": "best", "kept_epoch": 1}
    metrics = evaluate(plan, plan.run_folder, threads=1)
    metrics["without_images"]["oa"] = metrics["oa"] - 0.125
    (plan.run_folder / "metrics.json").write_text(json.dumps(metrics).replace('"road"', json.dumps(MAST)))
    config = plan.run_folder / "config.yaml"
    reasons = {"voxelize.size": "Points are <b>sparse.", "neighbors": "Few suffice."}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | {"auto": {"reasons": reasons}}))
    (plan.run_folder / "training.json").write_text(json.dumps(training).replace('"road"', json.dumps(MAST)))
    write_report(plan)
    return plan


@pytest.fixture
def report(page, run):
    page.goto((run.run_folder / "report.html").as_uri())
    return page


def decoded(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def drawn(page):
    """The canvas as RGB, once what was asked of it is done. Its background is black."""
    expect(page.locator("canvas")).to_have_attribute("aria-busy", "false", timeout=60_000)
    address = page.evaluate(
        "new Promise(requestAnimationFrame).then(() => document.querySelector('canvas').toDataURL())"
    )
    return decoded(base64.b64decode(address.partition(",")[2]))


def pixels_of(image, colour):
    """As (x, y). A point darkens by up to a quarter toward its rim."""
    places = np.argwhere(image.any(axis=2))
    rgb = image[tuple(places.T)]
    light = rgb @ colour / np.dot(colour, colour)
    alike = (light > 0.7) & (np.abs(rgb - light[:, None] * colour).max(axis=1) < 3)
    return places[alike, ::-1] + 0.5


def colours_in(page):
    image = drawn(page)
    return {colour for colour in (GROUND, CAR, TREE, MAST_COLOUR, LAMP) if len(pixels_of(image, colour))}


def place_of(page, colour):
    """Where in the window the one point of this colour is drawn."""
    corner = page.locator("canvas").bounding_box()
    return pixels_of(drawn(page), colour).mean(axis=0) + np.array([corner["x"], corner["y"]])


def drag(page, start, by):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*np.add(start, by, dtype=float), steps=2)
    page.mouse.up()


def scroll(page, at, notches):
    page.mouse.move(*at)
    for _ in range(notches):
        page.mouse.wheel(0, -120)
        page.evaluate("new Promise(requestAnimationFrame)")


def facts(page):
    return page.locator("#point td").all_inner_texts()


def keep_lone_points(page):
    page.get_by_role("button", name=f"Only {MAST}").click()
    page.get_by_role("checkbox", name="lamp").check()


def test_a_click_gives_the_files_coordinates_with_truth_prediction_and_confidence(viewer, survey):
    expect(viewer.locator("#run")).to_have_text(f"Run {RUN_NAME} ({survey.run_folder.name})")
    expect(viewer.locator("h1")).to_contain_text(TILE)
    viewer.mouse.click(*place_of(viewer, MAST_COLOUR))
    assert facts(viewer) == ["1639990.123", "17700004.321", "991.500", MAST, "tree", "62.5%"]
    viewer.mouse.click(*place_of(viewer, LAMP))
    assert facts(viewer) == [*map("{:.3f}".format, AT_LAMP), "lamp", "lamp", "100.0%"]
    viewer.mouse.click(330, 10)
    expect(viewer.locator("#point")).to_be_hidden()


def test_without_the_raw_file_a_click_gives_metres_and_says_so(page, survey, tmp_path):
    file = survey.dataset.root / "val" / f"{TILE}.ply"
    moved = file.rename(tmp_path / "moved.ply")
    view(survey, f"val/{TILE}", tmp_path / "view.html", None, None)
    moved.rename(file)
    page.goto((tmp_path / "view.html").as_uri())
    page.mouse.click(*place_of(page, LAMP))
    np.testing.assert_allclose(np.array(facts(page)[:3], float), AT_LAMP * FOOT, rtol=0, atol=1e-4)
    expect(page.locator("#point")).to_contain_text("In metres with z up, from the cache")


def test_legends_hide_and_isolate_and_apply_together(viewer):
    at_lamp = place_of(viewer, LAMP)
    viewer.get_by_role("checkbox", name="lamp").uncheck()
    assert colours_in(viewer) == {GROUND, CAR, TREE, MAST_COLOUR}
    viewer.get_by_role("button", name="Only car").click()
    assert colours_in(viewer) == {CAR}
    viewer.mouse.click(*at_lamp)
    expect(viewer.locator("#point")).to_be_hidden()
    viewer.get_by_role("button", name="Show all").click()

    viewer.select_option("#colouring", "error")
    viewer.get_by_role("button", name="Only wrong").click()
    viewer.select_option("#colouring", "truth")
    assert colours_in(viewer) == {CAR, MAST_COLOUR}
    expect(viewer.get_by_role("status")).to_have_text("Hidden points: 1,126")
    expect(viewer.get_by_role("checkbox", name="right")).not_to_be_checked()


def test_zoom_holds_the_point_under_the_pointer_and_the_scale_is_true(viewer):
    keep_lone_points(viewer)
    mast, lamp = place_of(viewer, MAST_COLOUR), place_of(viewer, LAMP)
    scroll(viewer, mast, 3)
    np.testing.assert_allclose(place_of(viewer, MAST_COLOUR), mast, atol=2)
    apart = np.linalg.norm(place_of(viewer, LAMP) - place_of(viewer, MAST_COLOUR))
    assert apart > 1.5 * np.linalg.norm(lamp - mast)
    scale = viewer.locator("#scale")
    metres = float(scale.inner_text().removesuffix(" m"))
    assert scale.bounding_box()["width"] / metres == pytest.approx(apart / 2, rel=0.02)


def test_the_view_orbits_the_chosen_point_and_a_double_click_centres_it(viewer):
    keep_lone_points(viewer)
    mast, lamp = place_of(viewer, MAST_COLOUR), place_of(viewer, LAMP)
    viewer.mouse.click(*mast)
    drag(viewer, (600, 500), (150, 40))
    np.testing.assert_allclose(place_of(viewer, MAST_COLOUR), mast, atol=1)
    assert np.linalg.norm(place_of(viewer, LAMP) - lamp) > 20 and facts(viewer)[3] == MAST
    viewer.mouse.dblclick(*mast)
    box = viewer.locator("canvas").bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    np.testing.assert_allclose(place_of(viewer, MAST_COLOUR), middle, atol=1)


def test_reset_gives_the_page_as_it_opened(viewer):
    viewer.reload()
    image, text = drawn(viewer), viewer.inner_text("main")
    viewer.select_option("#colouring", "truth")
    viewer.get_by_role("checkbox", name="car").uncheck()
    viewer.mouse.click(*place_of(viewer, LAMP))
    drag(viewer, (600, 500), (80, 30))
    scroll(viewer, (500, 400), 1)
    viewer.locator("#size").press("Home")
    viewer.locator("#cut").press("PageDown")
    viewer.get_by_role("button", name="Reset").click()
    np.testing.assert_array_equal(drawn(viewer), image)
    assert viewer.inner_text("main") == text


def test_the_calibration_overlay_opens_from_the_side_and_zooms_on_its_dot(page, run, tmp_path):
    view(run, SCAN, tmp_path / "view.html", None, None)
    page.goto((tmp_path / "view.html").as_uri())
    drawn(page)
    page.locator("canvas").click()
    assert facts(page)[:4] == ["8.1", "2.3", "-1.7", "road"]

    def dot():
        """Its pixels on the black photo, and where the calibration puts it."""
        photo, stage = (page.locator(part).bounding_box() for part in ("#stage svg", "#stage"))
        u, v, w = P2 @ np.r_[TR @ AHEAD, 1]
        expected = np.array([u, v]) / w * photo["width"] / 96 + np.array([photo["x"], photo["y"]])
        bright = decoded(page.screenshot(clip=stage)).max(axis=2) > 2 * max(BACKGROUND)
        return np.argwhere(bright)[:, ::-1] + np.array([stage["x"], stage["y"]]) + 0.5, expected

    page.get_by_role("button", name="Camera 0").click()
    pixels, expected = dot()
    np.testing.assert_allclose(pixels.mean(axis=0), expected, atol=1)
    scroll(page, expected, 4)
    pixels, zoomed = dot()
    assert page.locator("#stage svg").bounding_box()["width"] > 4000 and len(pixels) < 100
    np.testing.assert_allclose([pixels.mean(axis=0), zoomed], [expected] * 2, atol=5)
    page.locator("dialog").get_by_label("Points", exact=True).uncheck()
    assert not len(dot()[0])


def test_every_link_of_the_report_leads_somewhere(report, run):
    sections = report.get_by_label("Sections").get_by_role("link")
    assert sections.count() == report.locator("h2").count()
    sections.filter(has_text="Speed").click()
    expect(report.locator("h2:target")).to_have_text("Speed")
    files = report.get_by_label("Files").get_by_role("link").evaluate_all("all => all.map(one => one.href)")
    paths = {Path(unquote(urlsplit(file).path)) for file in files}
    assert run.run_folder / "metrics.json" in paths and all(path.exists() for path in paths)
    report.get_by_role("link", name="All runs").click()
    report.get_by_role("link", name=run.run_folder.name).click()
    expect(report.locator("h1")).to_have_text(run.run_folder.name)


def test_a_picture_enlarges_and_closes(report):
    picture, large = report.locator("figure img").first, report.locator("dialog img")
    picture.click()
    before = large.bounding_box()
    assert before["width"] > 2 * picture.bounding_box()["width"]
    assert large.get_attribute("src") == picture.get_attribute("src")
    drag(report, (500, 400), (-40, 0))
    assert large.bounding_box()["x"] == pytest.approx(before["x"] - 40, abs=1)
    report.keyboard.press("Escape")
    expect(large).to_be_hidden()
    picture.press("Enter")
    report.get_by_role("button", name="Close").click()
    expect(large).to_be_hidden()


def test_a_curve_reads_true_against_its_ticks_and_marks_the_kept_epoch(report, run):
    accuracy = 100 * json.loads((run.run_folder / "training.json").read_text())["epochs"][0]["oa"]
    curve = report.get_by_label("Held-out overall accuracy by epoch")
    ticks = curve.locator(".tick").all()
    values = [float(re.fullmatch(r"([\d.]+)%", tick.text_content())[1]) for tick in ticks]
    first = curve.locator("circle").first
    heights = [-float(one.get_attribute("y")) for one in ticks]
    assert np.interp(-float(first.get_attribute("cy")), heights, values) == pytest.approx(accuracy, abs=0.1)
    expect(curve.locator(".kept")).to_have_text(f"kept: epoch 1, {accuracy:.1f}%")
    assert curve.locator(".kept path").get_attribute("d").startswith(f"M{first.get_attribute('cx')} ")


def test_the_report_gives_the_cameras_effect_and_the_plan(report):
    assert report.get_by_role("row", name="The camera's effect").locator("td").nth(2).inner_text() == "+12.5"
    few, size = (row.locator("td").all_inner_texts() for row in report.locator(".plan tr").all()[1:])
    assert size == ["voxelize.size", "0.5", "Points are <b>sparse."] and "k: 4" in few[1]
    expect(report.get_by_role("cell", name=MAST, exact=True).first).to_be_visible()
