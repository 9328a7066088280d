<launch>
  <arg name="site" description="A .wifiloc bundle"/>
  <arg name="command" default="wifiloc" description="How to run wifiloc"/>
  <arg name="params_file" default="$(find-pkg-share wifiloc_ros)/config/wifiloc.yaml"/>
  <arg name="use_sim_time" default="false"/>

  <node pkg="wifiloc_ros" exec="node" name="wifiloc" output="screen">
    <param from="$(var params_file)"/>
    <param name="site" value="$(var site)"/>
    <param name="command" value="$(var command)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
</launch>
