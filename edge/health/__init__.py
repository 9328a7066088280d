"""`check`: finds from unlabelled logs which APs have changed, and where fixes are poor."""
