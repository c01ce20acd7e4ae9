"""A LiDAR's sweep and an airborne tile, simple enough to work out by hand, and files of them."""

import laspy
import numpy as np
from pyproj import CRS

from preprocess.intake.cloud import SetAside, array_file, metric_cloud
from preprocess.intake.conversion import conversion_for, to_capture
from preprocess.intake.fingerprint import fingerprint_of, profile_of
from preprocess.intake.options import Options

HEIGHT = 1.7
GROUND, VEGETATION, BUILDING = 2, 5, 6
UTM = np.array([500_000.0, 5_400_000.0, 300.0])  # in zone 31


def sweep(seed):
    """x, y, z, intensity in 0-1 and label, from 24 beams at the origin, among walls near and far."""
    random = np.random.default_rng(seed)
    up, around = np.meshgrid(
        np.radians(np.linspace(-24, 2, 24)), np.linspace(0, 2 * np.pi, 240, endpoint=False)
    )
    walls = np.repeat(random.uniform(7, 30, 24), 10)[:, None]
    on_ground = np.where(up < 0, HEIGHT / np.tan(-up), np.inf) < walls
    reach = np.where(on_ground, HEIGHT / np.tan(-up), walls)
    xyz = np.stack([reach * np.cos(around), reach * np.sin(around), reach * np.tan(up)], axis=2).reshape(
        -1, 3
    )
    labels = np.where(on_ground, GROUND, BUILDING).ravel()
    # Only its brightness tells a lawn from the road.
    labels[(labels == GROUND) & (np.sin(xyz[:, 0] / 3 + seed) > 0.3)] = VEGETATION
    intensity = np.where(labels == VEGETATION, 0.7, 0.2) + random.uniform(-0.15, 0.25, len(labels))
    return np.column_stack([xyz + random.normal(0, 0.01, xyz.shape), intensity, labels]).round(3)


def tile(seed, count=4000):
    """The same columns, with intensity to about 2,000, for 40 by 40 m with a house and a tree."""
    random = np.random.default_rng(seed)
    xy, (house, tree) = (
        random.uniform(0, 40, (count, 2)),
        random.uniform([[8, 8], [28, 8]], [[12, 32], [32, 32]]),
    )
    labels = np.full(count, GROUND)
    labels[np.abs(xy - house).max(axis=1) < 6] = BUILDING
    labels[(np.hypot(*(xy - tree).T) < 6) & (random.random(count) < 0.8)] = VEGETATION
    z = np.select([labels == BUILDING, labels == VEGETATION], [6, random.uniform(2, 12, count)], 0)
    intensity = np.where(labels == VEGETATION, 400, 1200) + random.integers(-300, 800, count)
    xyz = np.column_stack([xy, z + random.normal(0, 0.02, count)]).round(2) + UTM
    return np.column_stack([xyz, intensity, labels])


def write_las(path, table, crs=None, scale=0.001, **dimensions):
    header = laspy.LasHeader(point_format=8, version="1.4")
    header.offsets, header.scales = table[0, :3].round(), np.broadcast_to(scale, 3)
    if crs:
        header.add_crs(CRS(crs))
    cloud = laspy.LasData(header)
    cloud.xyz, cloud.intensity, cloud.classification = (
        table[:, :3],
        table[:, 3].round(),
        table[:, 4].astype("u1"),
    )
    for name, values in dimensions.items():
        cloud[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    cloud.write(path)
    return path


def as_file(table, **fields):
    return array_file(table[:, :3], {"intensity": table[:, 3], **fields}, "cloud")


def fingerprint(files, kind, names=("intensity",)):
    profiles = [profile_of(metric_cloud(file, Options(), SetAside()), names, kind) for file in files]
    return fingerprint_of(profiles, kind, names, {}, Options())


def converted(file, trained, **options):
    """What ingest and predict would be given."""
    options, names = Options(**options), list(trained.features)
    cloud = metric_cloud(file, options, SetAside())
    conversion = conversion_for(profile_of(cloud, names, trained.kind), trained, options, file.path)
    return to_capture(cloud, cloud.rows, conversion, names)
