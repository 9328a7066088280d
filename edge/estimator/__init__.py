"""From scans to fixes. Nothing here but `profile` has I/O, threads or a clock."""
