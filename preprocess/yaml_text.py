"""YAML, refusing what PyYAML would misread in silence: two equal keys, and 0010 for 8."""

import re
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

    def construct_number(self, node: yaml.ScalarNode) -> int:
        if re.fullmatch(r"0+[1-7][0-7]+", node.value):
            fault = f"{node.value} would be read as an octal number. Quote it, or drop the zeros"
            raise yaml.constructor.ConstructorError(None, None, fault, node.start_mark)
        return self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)


def parse_yaml(text: bytes | str) -> Any:
    return yaml.load(text, _Loader)
