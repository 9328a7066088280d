"""The phone's radio, behind the Java shim."""
