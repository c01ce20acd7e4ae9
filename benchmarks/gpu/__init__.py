"""Checks and timings of the GPU path: python -m benchmarks.gpu KITTI_ROOT --out DIR"""
