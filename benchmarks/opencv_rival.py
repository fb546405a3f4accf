"""CSRT or NanoTrack, for an environment that has opencv-contrib-python-headless. Prints the seconds in `update`."""

import json
import sys
import time
from typing import Any

import cv2

if __name__ == "__main__":
    job = json.load(sys.stdin)
    contrib: Any = cv2
    if job["nanotrack"]:
        files = contrib.TrackerNano_Params()
        files.backbone, files.neckhead = job["nanotrack"]
    tracker, seconds = contrib.TrackerNano_create(files) if job["nanotrack"] else contrib.TrackerCSRT_create(), 0.0
    first, *rest = (cv2.imread(path) for path in job["frames"])
    tracker.init(first, [round(value) for value in job["box"]])
    for image in rest:
        began = time.perf_counter()
        tracker.update(image)
        seconds += time.perf_counter() - began
    print(seconds)
