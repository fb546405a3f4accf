"""TRIBE's lead over no adaptation, batch statistics and Tent, on two domains of an imbalanced stream."""

import argparse
import json
import tempfile
from pathlib import Path

from pura.cli.main import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", required=True, help="of a ResNet-20")
    parser.add_argument("--data", required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = ["classify", "--model", "resnet20", "--checkpoint", arguments.checkpoint, "--data", arguments.data]
        command += ["--domains", "shot_noise", "contrast", "--method", "none", "bn", "tent", "tribe"]
        if failure := main([*command, "--results_dir", folder, "--json", f"{folder}/errors.json"]):
            raise SystemExit(failure)
        errors = {name: entry["error"] for name, entry in json.loads(Path(folder, "errors.json").read_text()).items()}
    ours = errors.pop("tribe")
    print(f"TRIBE leads the best of the others by {100 * (min(errors.values()) - ours):.1f} points")
