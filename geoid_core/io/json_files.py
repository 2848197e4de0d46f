"""JSON files that people may have edited."""

import json
from pathlib import Path
from typing import Any

from geoid_core.errors import GeoidError

Json = dict[str, Any]


def read_json(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise GeoidError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise GeoidError(f"{path} is a folder, and a JSON file is needed.") from None
    except (ValueError, RecursionError) as error:
        raise GeoidError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise GeoidError(f"{path} must hold one JSON object.")
    return content
