"""What the pages take on trust: one module a job."""
