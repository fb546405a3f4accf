"""Running a network for many targets: the scheduler, the step, the engines and their tuning."""
