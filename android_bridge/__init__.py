"""wifiloc on an Android phone: the radio, the backends, the service and an app."""
