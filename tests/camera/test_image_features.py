"""The cached features of a frozen encoder, and the head that reads them."""

import shutil

import cv2
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file
from scipy.spatial.distance import cdist
from torch.nn import functional

import feast
from feast.data.dataset import FrameDataset, collate
from feast.evaluation.evaluate import evaluate
from feast.vision.frozen import FrozenEncoder
from feast.vision.source import locate_encoder
from feast.vision.stage import IMAGE_FEATURES
from preprocess.errors import InputError
from preprocess.formats.photos import make_photo
from preprocess.stages.ingest import INGEST
from tests.camera.encoders import save_encoder
from tests.tiny import (
    IMAGE_SIZE,
    P2,
    TR,
    build,
    calibration_text,
    plan_of,
    sequence_folder,
    street,
    write_frame,
)

ROAD, SIDEWALK, BUILDING = 8, 10, 12
UNMIXED = {"lasermix": 0, "polarmix": 0, "sectormix": 0, "kerb": 0, "paste": 0}


def timms_grid(model, image):
    """[1, channels, rows, columns], by another route than ours."""
    mean, std = (np.array(model.pretrained_cfg[name]) for name in ("mean", "std"))
    pixels = torch.tensor((image / 255 - mean) / std).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        return model.eval().forward_intermediates(pixels, indices=1, norm=True, intermediates_only=True)[0]


def test_a_seen_point_has_the_encoders_features_at_its_pixel(folder, written):
    plan = build(written())
    arrays = plan["08/000000"]
    (grid,) = plan.store.frame("08/000000").entry(IMAGE_FEATURES).facts["grids"]
    seen, (left, top, right, bottom) = arrays["image_feature_points"], grid["box"]
    np.testing.assert_array_equal(seen, np.flatnonzero(arrays["point_visible"][0]))
    model = timm.create_model("test_vit", dynamic_img_size=True)
    model.load_state_dict(load_file(folder / "encoder/model.safetensors"))
    rows, columns, _ = grid["shape"]
    image = cv2.resize(arrays["image_0"][top:bottom, left:right], (16 * columns, 16 * rows))
    places = (arrays["point_pixel"][0, seen] - [left, top]) / [right - left, bottom - top] * 2 - 1
    places = torch.tensor(places).float()[None, None]
    cells = timms_grid(model, image)
    expected = functional.grid_sample(cells, places, "bilinear", "border", False)[0, :, 0].T
    assert len(seen) > 100
    np.testing.assert_allclose(arrays["image_features"], expected, atol=cells.abs().max() / 250)  # 8 bits


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_mambaout", "test_vit4"])
def test_any_kind_of_timm_model_gives_a_grid(tmp_path, name):
    weights = save_encoder(tmp_path, name)
    model = timm.create_model(name, **{"dynamic_img_size": True} if "vit" in name else {})
    model.load_state_dict(weights)
    image = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    ours = FrozenEncoder(locate_encoder("encoder", str(tmp_path), tmp_path))(image)
    np.testing.assert_allclose(ours, timms_grid(model, image)[0].permute(1, 2, 0), atol=1e-4)


def test_the_key_follows_the_weights_and_not_their_place(folder, written):
    def key(**settings):
        return plan_of(written(image_features=settings)).shards[0].keys["image_features"]

    before = key()
    shutil.copytree(folder / "encoder", folder / "moved")
    assert key(encoder=str(folder / "moved")) == key(role="target") == before != key(resize=0.5)
    save_encoder(folder / "encoder", "test_vit")
    assert key() != before


def test_mixed_and_pasted_points_keep_their_features_in_a_packed_batch(written):
    """A mixed point is known by its intensity, which is random, and a pasted one by its class."""
    augment = {"sectormix": 0.8, "paste": 0, "kerb": 0}
    plan = build(written(augment=augment, model={"relative_intensity": False}))
    frames = [plan[one] for one in plan.splits["train"]]
    known = np.concatenate([one["image_features"] for one in frames])
    intensity, classes = (
        np.concatenate([one[name][one["image_feature_points"]] for one in frames])
        for name in ("features", "classes")
    )

    def seen_in_samples(**augment):
        dataset = FrameDataset(plan_of(written(augment=augment, model={"relative_intensity": False})))
        batch = collate([dataset.sample("00/000000", np.random.default_rng(seed))[0] for seed in range(3)])
        seen = batch.image_features
        distances = cdist(seen.interpolated(seen.cells), known)
        assert distances.min(axis=1).max() < 1e-4
        return batch, distances < 1e-4

    mixed, same = seen_in_samples(**augment)
    own = mixed.features[mixed.image_features.points, :1].numpy()
    assert (same & (own == intensity.T)).any(axis=1).all()
    pasted, same = seen_in_samples(**UNMIXED | {"paste": 24, "paste_kinds": [[BUILDING]]})
    own = pasted.classes[pasted.image_features.points, None].numpy()
    assert (same & (own == classes)).any(axis=1).all()
    assert len(own) > 3 * len(frames[0]["image_feature_points"]) + 100


def test_road_that_becomes_a_made_up_sidewalk_loses_its_features(written):
    dataset = FrameDataset(build(written(augment=UNMIXED | {"kerb": 1})))
    batch = collate([dataset.sample("00/000000", np.random.default_rng(seed))[0] for seed in range(8)])
    seen = batch.classes[batch.image_features.points]
    assert SIDEWALK in batch.classes and ROAD in seen and SIDEWALK not in seen


def paint_streets(root):
    """The ground is terrain where the image is green, and road where it is red. The points are the same."""
    points, ids = street(0)
    for frame_id, is_green in (("00/000000", 0), ("00/000001", 1), ("08/000000", 0), ("08/000001", 1)):
        image = np.zeros((*IMAGE_SIZE[::-1], 3), np.uint8)
        image[..., is_green] = 255
        write_frame(
            root, frame_id, points, np.where((ids == 40) & is_green, 72, ids).astype(np.uint32), image
        )
    return points, ids == 40, image


def test_the_head_tells_what_only_the_image_shows_and_a_moved_run_labels_alike(folder, written):
    points, is_ground, green = paint_streets(folder / "raw")
    splits, train = (
        {"train": ["00/000000", "00/000001"]},
        {"epochs": 15, "batch_size": 2, "image_lr_scale": 4},
    )
    plan = build(written(dataset={"splits": splits}, augment=UNMIXED, train=train))
    feast.train(plan, plan.run_folder, threads=1)
    in_view = evaluate(plan, plan.run_folder, threads=1)["in_camera_view"]
    assert in_view["camera_on"]["per_class"]["terrain"] > 0.9
    assert in_view["camera_off"]["per_class"]["terrain"] < 0.55

    seen = plan["08/000001"]["point_visible"][0]
    (camera,) = plan.store.frame("08/000001").load(INGEST).cameras
    run = plan.run_folder.rename(folder / "moved")
    for gone in ("cache", "raw", "encoder"):
        shutil.rmtree(folder / gone)
    labeller = feast.Labeller(run, threads=1)
    blind = labeller.label(points)
    for image, ground in ((green, 72), (green[..., [1, 0, 2]], 40)):
        labels = labeller.label(points, photos=[make_photo(image, camera.intrinsics, camera.cloud_to_camera)])
        assert (labels[seen & is_ground] == ground).mean() > 0.9
        np.testing.assert_array_equal(labels[~seen], blind[~seen])

    feast.export(run, file := folder / "one.safetensors")
    shutil.rmtree(run)
    photo = make_photo(image, camera.intrinsics, camera.cloud_to_camera)
    np.testing.assert_array_equal(feast.Labeller(file, threads=1).label(points, photos=[photo]), labels)
    assert str(folder).encode() not in file.read_bytes()


def test_any_point_network_learns_as_it_would_without_images(written):
    weights, model = {}, {"name": "lean", "size": "small", "columns": 1}
    for role in ("input", None):
        overrides = {"image_features": {"role": role}, "train": {"max_steps": 2, "clip_norm": 1e9}}
        plan = build(written(**overrides) | {"model": model})
        feast.train(plan, plan.run_folder, threads=1)
        weights[role] = load_file(plan.run_folder / "model.safetensors")
    assert len(weights["input"]) > len(weights[None])
    torch.testing.assert_close({name: weights["input"][name] for name in weights[None]}, weights[None])


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ({"model": {"name": "feast", "camera": True}}, "set model.camera: false"),
        ({"dataset": {"images": False}}, "set dataset.images: true"),
        ({"train": {"image_lr_scale": 0}}, "raise train.image_lr_scale"),
        ({"patches": {"voxels": 100}}, "not on patches"),
        ({"image_features": {"encoder": "no/where"}}, "no/where/config.json.*Set image_features.encoder"),
    ],
)
def test_settings_that_cannot_work_are_refused(written, overrides, remedy):
    with pytest.raises(InputError, match=remedy):
        plan_of(written(**overrides))


def test_a_camera_that_sees_nothing_is_an_error(folder, written):
    far_ahead = TR - np.pad([[0], [0], [100]], ((0, 0), (3, 0)))
    for sequence in ("00", "01"):
        calibration = sequence_folder(folder / "raw", sequence) / "calib.txt"
        calibration.write_text(calibration_text(P0=P2, P2=P2, Tr=far_ahead))
    plan = build(written())
    with pytest.raises(InputError, match=r"no camera sees any training point.*feast-mamba check"):
        feast.train(plan, plan.run_folder, threads=1)
