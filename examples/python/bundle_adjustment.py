"""Adjusts a BAL file, or else a generated scene, and writes a report."""

import sys

import numpy as np

import piazzi

scene = piazzi.read_bal(sys.argv[1]) if len(sys.argv) > 1 else piazzi.generate_scene()

result = piazzi.bundle_adjust(
    scene.cameras, scene.points, scene.camera_indices, scene.point_indices, scene.pixels
)
print(result.summary)
result.save_report("bundle_adjustment.html")

camera_covariances, point_covariances = result.covariances()
focal_length, deviation = result.cameras[0, 6], np.sqrt(camera_covariances[0, 6, 6])
print(f"focal length of camera 0: {focal_length:.1f} +- {deviation:.1f} pixels")
