from xml.etree import ElementTree

from setuptools import setup

NAME = "wifiloc_ros"  # the folder of that name is a link to jetson/ros

setup(
    name=NAME,
    version=ElementTree.parse("package.xml").findtext("version"),
    packages=[NAME],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", ["config/wifiloc.yaml"]),
        (f"share/{NAME}/launch", ["launch/wifiloc.launch.xml"]),
    ],
    entry_points={"console_scripts": [f"node = {NAME}.node2:main", f"poses = {NAME}.poses2:main"]},
)
