<launch>
  <arg name="site" description="A .wifiloc bundle"/>
  <arg name="command" default="wifiloc" description="How to run wifiloc"/>
  <arg name="params_file" default="$(find-pkg-share wifiloc_ros)/config/wifiloc.yaml"/>
  <arg name="use_sim_time" default="false"/>

  <!-- The node ends if its localizer cannot start, as when the Wi-Fi card appears late. -->
  <node pkg="wifiloc_ros" exec="node" name="wifiloc" output="screen" respawn="true" respawn_delay="5">
    <param from="$(var params_file)"/>
    <param name="site" value="$(var site)"/>
    <param name="command" value="$(var command)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
</launch>
