import numpy as np

from preprocess.formats.points import read_points


def written(path, labels, folder, columns=None):
    """The labelled copy's path."""
    cloud = read_points(path, columns)
    destination = folder / "out" / cloud.labelled_name
    cloud.write(np.asarray(labels), destination)
    return destination


def with_fields(path, labels, added, folder):
    """The path of a copy with these fields added."""
    folder.mkdir(exist_ok=True)
    read_points(path).save(np.asarray(labels, np.uint16), added, folder / path.name)
    return folder / path.name


def relabelled(path, folder, largest):
    """Writes labels, checks them and every other field, and returns the new file."""
    cloud = read_points(path)
    labels = np.arange(len(cloud.xyz)) % 2 * largest
    again = read_points(written(path, labels, folder))
    np.testing.assert_array_equal(again.xyz, cloud.xyz)
    for name, values in {**cloud.fields, "label": labels}.items():
        np.testing.assert_array_equal(again.fields[name], values)
    return again


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def listed(cloud):
    """Its fields, with None for NaN."""
    return {
        name: [None if np.isnan(value) else value for value in values.tolist()]
        for name, values in cloud.fields.items()
    }
