"""What a user would pick instead of wifiloc, tuned on parts held out of each survey."""
