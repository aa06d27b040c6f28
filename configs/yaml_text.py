"""Reads YAML as people write it in settings files and variant files."""

import re
from pathlib import Path
from typing import Any

import yaml

from configs.errors import UserError


class _Loader(yaml.SafeLoader):
    """YAML 1.1, except that `1e-4` is a number, and dates and keys such as `no` or `025` stay text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in names:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
                names.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(text: str, origin: str) -> Any:
    """`origin` names the file or key in a message."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {mark.line + 1}," if mark and "\n" in text else ""
        line = text.split("\n")[mark.line] if mark else ""
        hint = " Put a template in quotes." if re.search(r"\{\w+\}", line) and '"' not in line else ""
        hint += " Inside double quotes, write a backslash as two." if "escape" in str(problem) else ""
        hint += " Indent with spaces, not tabs." if line.lstrip(" ").startswith("\t") else ""
        hint += " Delete the lines of backticks around it." if line.startswith("```") else ""
        hint += " It holds no-break spaces, as text from a web page does. Retype them." if "\xa0" in text else ""
        raise UserError(f"{origin}{place} is not valid YAML: {problem}.{hint}") from None


def read_yaml(path: Path) -> Any:
    try:
        return parse_yaml(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
