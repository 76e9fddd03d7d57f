"""Claims jobs, and supervises the child processes that run them."""
