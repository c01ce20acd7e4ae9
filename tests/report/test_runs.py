import json

import yaml

from feast.report.runs import render_runs


def write_run(folder, miou, *, dataset="s3dis", fold=1, lr=0.1):
    scores = dict.fromkeys(["miou", "miou_present", "oa", "macc"], miou)
    data = {"task": "scenes", "simulated": dataset == "demo", "official_splits": True}
    config = {
        "dataset": {"name": dataset, "fold": fold, "root": f"<i>{fold}"},
        "train": {"lr": lr, "seed": 0},
    }
    folder.mkdir()
    (folder / "metrics.json").write_text(
        json.dumps(scores | {"parameters": 1234, "per_class": {}, "data": data})
    )
    (folder / "training.json").write_text(json.dumps({"seconds": 120, "device": "cpu"}))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "report.html").touch()
    return scores


def test_runs_are_ranked_within_their_dataset_with_the_settings_that_differ(tmp_path):
    assert "No run has finished" in render_runs(tmp_path)
    scores = write_run(tmp_path / "one", 0.111)
    write_run(tmp_path / 'two "#2"', 0.222, fold=2, lr=0.2)
    write_run(tmp_path / "a-demo", 0.999, dataset="demo")
    (tmp_path / "latest").symlink_to("one")
    pool = scores | {"miou": 0.155, "fold_miou": {"one": 0, 'two "#2"': 0}, "official_splits": True}
    for name, text in (("all-folds", json.dumps(pool)), ("damaged", "{"), ("training", None)):
        (tmp_path / name).mkdir()
        if text:
            (tmp_path / name / "metrics.json").write_text(text)

    page = render_runs(tmp_path)
    places = [page.index(text) for text in (">22.2<", ">15.5<", 'href="one/', "is simulated", ">99.9<")]
    assert places == sorted(places)
    assert 'href="two%20%22%232%22/report.html"' in page and "2 folds, pooled" in page and "4.0 min" in page
    assert "train.lr: <strong>0.2" in page and "train.seed" not in page and "&lt;i&gt;2" in page
    assert "latest" not in page and "damaged: damaged." in page
