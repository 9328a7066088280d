<?xml version="1.0"?>
<package format="3">
  <name>wifiloc_ros</name>
  <version>0.3.0</version>
  <description>Wi-Fi indoor localization and relocalization with wifiloc</description>
  <maintainer email="wifiloc@example.invalid">The wifiloc project</maintainer>
  <license>The same as wifiloc's</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
