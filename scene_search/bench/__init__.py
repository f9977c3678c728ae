"""Comparing strategies fairly: tasks × strategies × seeds, with finished runs kept."""

from scene_search.bench.quick import quick_suite
from scene_search.bench.runner import bench
from scene_search.bench.runs import Task
from scene_search.bench.tables import Benchmark

__all__ = ["Benchmark", "Task", "bench", "quick_suite"]
