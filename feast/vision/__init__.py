"""Image networks from timm: where their weights lie, and the stage that caches their features."""
