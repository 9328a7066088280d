"""The ROS 1 and ROS 2 nodes.

They run on ROS's Python, which is 2.7 on Melodic, so they import no other wifiloc package.
Python 2.7 has no `typing` module, so types are in comments and are imported under `if MYPY`.
Imports are relative because the ROS 2 package installs this folder as `wifiloc_ros`.
"""
