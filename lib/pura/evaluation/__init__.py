"""Running a data set, result files, scores and reports."""
