"""Tiny downloads of the object benchmarks. Each writer returns the folder that its archive unpacks to."""

import json

import h5py
import numpy as np

from preprocess.datasets.objects.modelnet40 import NAMES

MODELNET_LABELS = {"airplane": 0, "bench": 3, "flower_pot": 15}
MODELNET_NUMBERS = {"train": (1, 2), "test": (627,)}
SCANOBJECTNN_LABELS = {"training": (4, 0, 14, 0, 4, 14), "test": (14, 4, 0)}
SYNSETS = {"Airplane": ("02691156", range(0, 4)), "Table": ("04379243", range(47, 50))}
SHAPENET_STEMS = {"train": ("1a", "2b"), "val": ("3c",), "test": ("4d",)}


def ellipsoid(label, seed, count):
    """[count, 6] points and normals, y up. The class decides the proportions."""
    radii = np.random.RandomState(label).uniform(0.2, 1, 3)
    directions = np.random.RandomState([label, seed]).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    normals = directions / radii
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.hstack([directions * radii, normals]).astype(np.float32)


def write_modelnet_h5(root, points=2048):
    folder = _folder(root / "modelnet40_ply_hdf5_2048")
    (folder / "shape_names.txt").write_text("\n".join(NAMES) + "\n")
    for part, numbers in MODELNET_NUMBERS.items():
        for count, number in enumerate(numbers):
            names, labels = zip(*reversed(MODELNET_LABELS.items()), strict=True)
            shapes = np.stack([ellipsoid(label, number, points) for label in labels])
            _write_h5(
                folder / f"ply_data_{part}{count}.h5",
                data=shapes[..., :3],
                normal=shapes[..., 3:],
                label=np.uint8(labels)[:, None],
            )
            meshes = [f"{name}/{name}_{number:04}.ply" for name in names]
            (folder / f"ply_data_{part}_{count}_id2file.json").write_text(json.dumps(meshes))
    return folder


def write_modelnet_text(root, points=2100):
    folder = _folder(root / "modelnet40_normal_resampled")
    (folder / "modelnet40_shape_names.txt").write_text("\n".join(NAMES) + "\n")
    for part, numbers in MODELNET_NUMBERS.items():
        entries = []
        for name, label in MODELNET_LABELS.items():
            for number in numbers:
                entries.append(f"{name}_{number:04}")
                path = _folder(folder / name) / f"{entries[-1]}.txt"
                np.savetxt(path, ellipsoid(label, number, points), "%.6f", ",")
        (folder / f"modelnet40_{part}.txt").write_text("\n".join(entries) + "\n")
    return folder


def write_scanobjectnn(root, points=2048):
    folder = _folder(root / "h5_files" / "main_split")
    for part, labels in SCANOBJECTNN_LABELS.items():
        data = np.stack([ellipsoid(label, 10 * len(part) + row, points) for row, label in enumerate(labels)])
        _write_h5(
            folder / f"{part}_objectdataset_augmentedrot_scale75.h5",
            data=data[..., :3],
            label=np.int32(labels),
            mask=np.where(data[..., 0] > 0, 0.0, -1.0),
        )
    return folder


def write_shapenetpart(root, points=2000):
    """Parts are slices from bottom to top. The shapes have `points` points and a few hundred more."""
    folder = _folder(root / "shapenetcore_partanno_segmentation_benchmark_v0_normal")
    lines = [f"{name}\t{synset}\n" for name, (synset, _) in SYNSETS.items()]
    (folder / "synsetoffset2category.txt").write_text("".join(lines))
    for split, stems in SHAPENET_STEMS.items():
        entries = []
        for stem in stems:
            for synset, parts in SYNSETS.values():
                shape = ellipsoid(parts[0], int(stem, 16), points + 100 * (int(stem[0]) - 1))
                slices = np.argsort(np.argsort(shape[:, 1])) * len(parts) // len(shape)
                table = np.column_stack([shape, parts[0] + slices])
                np.savetxt(_folder(folder / synset) / f"{stem}.txt", table, "%.6f")
                entries.append(f"shape_data/{synset}/{stem}")
        lists = _folder(folder / "train_test_split")
        (lists / f"shuffled_{split}_file_list.json").write_text(json.dumps(entries))
    return folder


def _write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")


def _folder(path):
    path.mkdir(parents=True, exist_ok=True)
    return path
