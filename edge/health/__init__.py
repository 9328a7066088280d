"""What unlabelled logs show of a site: which APs have changed, and where fixes are good."""
