"""What users do with suites: run and resume them, and keep their baselines, history and schedules."""
