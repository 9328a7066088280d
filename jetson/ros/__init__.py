"""The ROS 1 side. It also runs on Melodic's Python 2.7, so it imports nothing else of ours."""
