"""YAML, without PyYAML's habit of keeping only the last of two equal keys."""

from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen and name != "<<":
                fault = f"`{name}` is given twice. Join the two into one"
                raise yaml.constructor.ConstructorError(None, None, fault, key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def parse_yaml(text: bytes | str) -> Any:
    return yaml.load(text, _Loader)
